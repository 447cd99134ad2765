"""What crosses the wire: errors, parameters, tensors, answers, the report and limits."""
