-- What a gate of format 2 writes beyond the sample of format 1. Every later one must read this unchanged.
PRAGMA user_version = 2;
UPDATE leases SET host = '10.0.0.1', gate = '10.0.0.2:5055';
UPDATE drivers SET socket = 'boot/7';
INSERT INTO held_tasks SELECT * FROM driver_tasks;
