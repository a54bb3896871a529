"""What is planted in the trainers' jobs. Tests read it here, and so need not import the trainers."""

NAN_AT = 9
TIMES, VALIDATION, CHECKPOINT = 4, 0.1, 0.4
