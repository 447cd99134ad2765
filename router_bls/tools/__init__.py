"""What the commands do: a module or a folder for each job, and what several of them share."""
