"""What `torsh-widget run` puts into the processes of a script that has no line of ours."""
