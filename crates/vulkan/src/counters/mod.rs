//! Pipeline statistics, performance queries and compiler statistics.
