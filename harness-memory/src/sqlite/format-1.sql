-- One row for each run: what a list shows, and how many records and messages there must be.
CREATE TABLE runs (
    id        INTEGER PRIMARY KEY,
    name      TEXT NOT NULL UNIQUE,
    status    TEXT NOT NULL,
    objective TEXT NOT NULL,
    scope     TEXT,
    created   INTEGER NOT NULL,
    updated   INTEGER NOT NULL,
    records   INTEGER NOT NULL,
    checksum  INTEGER NOT NULL,
    mail      INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX runs_by_status ON runs (status, updated);
CREATE INDEX runs_by_scope ON runs (scope, status, updated) WHERE scope IS NOT NULL;

-- `event` is JSON in which a payload's id, between two U+0001, stands for its text.
CREATE TABLE records (
    run      INTEGER NOT NULL,
    seq      INTEGER NOT NULL,
    at       INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    event    TEXT NOT NULL,
    PRIMARY KEY (run, seq)
) WITHOUT ROWID;

CREATE TABLE payloads (
    id   INTEGER PRIMARY KEY,
    hash INTEGER NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX payloads_by_hash ON payloads (hash);

-- A payload lives as long as a run uses it.
CREATE TABLE uses (
    run     INTEGER NOT NULL,
    payload INTEGER NOT NULL,
    PRIMARY KEY (run, payload)
) WITHOUT ROWID;
CREATE INDEX uses_by_payload ON uses (payload);

CREATE TABLE mail (
    run      INTEGER NOT NULL,
    position INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    body     TEXT NOT NULL,
    PRIMARY KEY (run, position)
) WITHOUT ROWID;

-- `owner` names a process's lock file and is its fencing token: only the `current` owner of a run may write.
-- Any other row is an owner that was displaced and may still be alive.
CREATE TABLE claims (
    run     TEXT NOT NULL,
    owner   TEXT NOT NULL,
    current INTEGER NOT NULL,
    syncs   INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (run, owner)
) WITHOUT ROWID;
