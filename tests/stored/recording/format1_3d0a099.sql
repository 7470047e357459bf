-- A dump of a file that release 3d0a099 wrote.
BEGIN TRANSACTION;
CREATE TABLE extent (
    since REAL NOT NULL,
    until REAL NOT NULL
) STRICT;
INSERT INTO "extent" VALUES(0.0,1.79868008333693456647e+09);
CREATE TABLE spans (
    key INTEGER PRIMARY KEY,
    since REAL NOT NULL,
    until REAL,
    ending TEXT NOT NULL,
    subject TEXT NOT NULL
) STRICT;
INSERT INTO "spans" VALUES(3597360098479565,1.79868004923994278905e+09,NULL,'cut','{"policy":"46c7aaaf"}');
INSERT INTO "spans" VALUES(3597360098479567,1.79868004924360942839e+09,NULL,'cut','{"agent":{"attributes":[],"hostname":"agent2","id":"7cb5b9a5-7714-4646-baf5-5294d60d94f5-S2","resources":{"cpus":8.0,"disk":10000.0,"mem":16384.0}}}');
INSERT INTO "spans" VALUES(3597360098479568,1.79868004925830078126e+09,NULL,'cut','{"framework":{"hostname":null,"id":"7cb5b9a5-7714-4646-baf5-5294d60d94f5-0000","is_bypassing":false,"is_elastic":false,"labels":[["team","a"]],"name":"job","principal":null,"roles":["*"],"takes_gpus":false,"user":"root"}}');
INSERT INTO "spans" VALUES(3597360098479569,1.79868004924361133572e+09,NULL,'cut','{"agent":{"attributes":[],"hostname":"agent0","id":"7cb5b9a5-7714-4646-baf5-5294d60d94f5-S1","resources":{"cpus":8.0,"disk":10000.0,"mem":16384.0}}}');
INSERT INTO "spans" VALUES(3597360098479571,1.79868004924361205099e+09,NULL,'cut','{"agent":{"attributes":[],"hostname":"agent1","id":"7cb5b9a5-7714-4646-baf5-5294d60d94f5-S0","resources":{"cpus":8.0,"disk":10000.0,"mem":16384.0}}}');
INSERT INTO "spans" VALUES(3597360098479576,1.79868004925830078126e+09,NULL,'cut','{"demand":3597360098479568}');
INSERT INTO "spans" VALUES(3597360098479584,1.79868004926958513262e+09,NULL,'cut','{"task":{"framework":3597360098479568,"resources":{"cpus":1.0,"mem":256.0}}}');
INSERT INTO "spans" VALUES(3597360098479586,1.79868004926958513262e+09,NULL,'cut','{"task":{"framework":3597360098479568,"resources":{"cpus":1.0,"mem":256.0}}}');
INSERT INTO "spans" VALUES(3597360098479588,1.79868004926958513262e+09,NULL,'cut','{"task":{"framework":3597360098479568,"resources":{"cpus":1.0,"mem":256.0}}}');
INSERT INTO "spans" VALUES(3597360098479594,1.79868004930489778516e+09,NULL,'cut','{"framework":{"hostname":null,"id":"7cb5b9a5-7714-4646-baf5-5294d60d94f5-0001","is_bypassing":false,"is_elastic":true,"labels":[],"name":"hoarder","principal":null,"roles":["*"],"takes_gpus":false,"user":"root"}}');
INSERT INTO "spans" VALUES(3597360098479602,1.79868004930489778516e+09,1.79868007931146740917e+09,'ended','{"demand":3597360098479594}');
CREATE INDEX spans_by_end ON spans (until);
COMMIT;
PRAGMA user_version = 1;
