"""What happened to each patient: two classes, a status with a follow-up time, or visits."""
