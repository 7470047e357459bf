-- What a gate of format 1 writes. Every later one must read this unchanged.
PRAGMA user_version = 1;
INSERT INTO strikes VALUES (x'6e6f7420ff207574662d38', 3);
INSERT INTO leases VALUES (x'6e6f7420ff207574662d38', 5.0, 60.0);
INSERT INTO property VALUES
    (x'6e6f7420ff207574662d38', x'6167656e74', 'cpus', 0.1, x'776562', 'ana', '[["k''; --","v\""]]', NULL),
    (x'6e6f7420ff207574662d38', x'6167656e74', 'disk', 1.0, NULL, NULL, NULL, x'64617461');
INSERT INTO drivers VALUES (x'6e6f7420ff207574662d38', 's@10.0.0.1:7', '10.0.0.1', 'master@10.0.0.2:5055', 'ana', x'1001');
INSERT INTO driver_offers VALUES (x'6e6f7420ff207574662d38', x'6f');
INSERT INTO driver_tasks VALUES (x'6e6f7420ff207574662d38', x'74', x'6167656e74');
INSERT INTO pauses VALUES (x'6e6f7420ff207574662d38', 2e9);
INSERT INTO commands VALUES
    (x'6e6f7420ff207574662d38', x'74', x'', x'6167656e74', 1e9, 'run', '[["A","b"]]'),
    (x'6e6f7420ff207574662d38', x'65', x'6167656e74', x'6167656e74', 1e9, 'run', '[["A","b"]]');
INSERT INTO switch VALUES (1, 0);
INSERT INTO decisions VALUES (7, 1e9, 2e9, 3, 'id', NULL, 'hoarding', 'take back', 1);
