-- A dataset is its first upload and a log of the rows added or changed since. Every revision is a
-- prefix of that log, so versions share one copy of the data. A replaced or deleted dataset loses
-- its name and stays for as long as something holds it.
CREATE TABLE datasets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT UNIQUE,
    logged INTEGER NOT NULL,  -- rows in the log at the newest revision
    info TEXT NOT NULL        -- DatasetInfo
);

-- Rows [start, stop) of a log, in a Parquet file or, while few, in an Arrow stream held here.
-- The first upload is the piece [-1, 0).
CREATE TABLE pieces (
    dataset INTEGER NOT NULL REFERENCES datasets,
    start INTEGER NOT NULL,
    stop INTEGER NOT NULL,
    checksum INTEGER NOT NULL,  -- CRC-32
    file TEXT,
    content BLOB,
    PRIMARY KEY (dataset, start)
);
CREATE INDEX pieces_in_catalogue ON pieces (dataset) WHERE file IS NULL;

CREATE TABLE models (
    name TEXT PRIMARY KEY,
    issued INTEGER NOT NULL  -- the last version number given out; none is given twice
);

CREATE TABLE versions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    model TEXT NOT NULL REFERENCES models ON DELETE CASCADE,
    number INTEGER NOT NULL,
    dataset INTEGER NOT NULL REFERENCES datasets,
    logged INTEGER NOT NULL,
    info TEXT NOT NULL,  -- ModelInfo
    UNIQUE (model, number)
);
CREATE INDEX versions_by_dataset ON versions (dataset, logged);

-- A job holds its revision until it ends. One that is done has its rows in a Parquet file.
CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    dataset INTEGER REFERENCES datasets,
    logged INTEGER,
    file TEXT,
    checksum INTEGER,
    info TEXT NOT NULL,  -- JobInfo
    done TEXT            -- Job, with its result
);
CREATE INDEX jobs_by_dataset ON jobs (dataset, logged);

-- Whatever else comes to name files or to hold revisions joins these two views.
CREATE VIEW named_files AS
    SELECT file FROM pieces WHERE file NOT NULL UNION ALL SELECT file FROM jobs WHERE file NOT NULL;
CREATE VIEW held_revisions AS
    SELECT dataset, logged FROM versions UNION ALL SELECT dataset, logged FROM jobs;
