-- What a gate of format 3 writes beyond the sample of format 2. Every later one must read this unchanged.
PRAGMA user_version = 3;
INSERT INTO checkpoint VALUES (1, x'09000000000000f03f1a160a01672a110a0f0a0463707573110000000000000040');
INSERT INTO overrides VALUES (4, '{"id":4,"group":"ml","limits":"cpus:40","from":1e9,"until":2e9,"actor":"oncall"}');
UPDATE decisions SET actor = 'oncall';
