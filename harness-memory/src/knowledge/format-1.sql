-- `scope` is empty for a harness with no scope, and otherwise `=` and the scope's name.
CREATE TABLE notes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    scope TEXT NOT NULL,
    -- The text as duplicates are compared.
    plain TEXT NOT NULL,
    pinned INTEGER NOT NULL,
    -- Higher for a note that was useful more recently.
    used INTEGER NOT NULL,
    -- The model that made `vector`, or empty.
    embedder TEXT NOT NULL DEFAULT '',
    vector BLOB,
    note TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX notes_by_text ON notes (scope, plain);
CREATE INDEX notes_by_use ON notes (scope, used);
CREATE INDEX notes_by_embedder ON notes (scope, embedder);
CREATE VIRTUAL TABLE note_terms USING fts5 (terms, tokenize = 'ascii', detail = none, columnsize = 0);

CREATE TABLE tasks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    scope TEXT NOT NULL,
    plain TEXT NOT NULL,
    done INTEGER NOT NULL DEFAULT 0,
    -- The run that holds the task, or that closed it.
    run TEXT,
    -- When it was last added, claimed, released or closed.
    since INTEGER NOT NULL,
    contract TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX tasks_by_text ON tasks (scope, plain);
CREATE INDEX tasks_by_state ON tasks (scope, done);
CREATE UNIQUE INDEX tasks_by_holder ON tasks (scope, run) WHERE NOT done;

CREATE TABLE changes (id INTEGER PRIMARY KEY, scope TEXT NOT NULL, run TEXT NOT NULL, entry TEXT NOT NULL) STRICT;
CREATE INDEX changes_by_scope ON changes (scope);
CREATE INDEX changes_by_run ON changes (scope, run);

-- What recent tool calls did, so that one repeated after a crash does nothing more.
CREATE TABLE calls (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, outcome TEXT NOT NULL) STRICT;
