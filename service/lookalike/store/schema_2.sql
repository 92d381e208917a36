-- What format 2 adds to schema.sql.

-- The revisions of the datasets that a version, or a job that has not ended, joins to its own.
CREATE TABLE joins (
    version INTEGER REFERENCES versions ON DELETE CASCADE,
    job TEXT REFERENCES jobs ON DELETE CASCADE,
    name TEXT NOT NULL,
    dataset INTEGER NOT NULL REFERENCES datasets,
    logged INTEGER NOT NULL
);
CREATE INDEX joins_by_version ON joins (version);
CREATE INDEX joins_by_job ON joins (job);
CREATE INDEX joins_by_dataset ON joins (dataset, logged);

DROP VIEW held_revisions;
CREATE VIEW held_revisions AS
    SELECT dataset, logged FROM versions
    UNION ALL SELECT dataset, logged FROM jobs
    UNION ALL SELECT dataset, logged FROM joins;

-- The proof that a file was deleted on purpose, from that commit until the file is gone.
CREATE TABLE deleted_files (file TEXT NOT NULL);
CREATE TRIGGER piece_deleted AFTER DELETE ON pieces WHEN old.file NOT NULL
    BEGIN INSERT INTO deleted_files VALUES (old.file); END;
CREATE TRIGGER job_deleted AFTER DELETE ON jobs WHEN old.file NOT NULL
    BEGIN INSERT INTO deleted_files VALUES (old.file); END;
