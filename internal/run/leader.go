package run

// Leader is the kind of a name that one process leads at a time.
const Leader Kind = "leader"
