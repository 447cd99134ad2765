"""What the commands do: scaffolding, rollouts, comparisons, tuning and the console."""
