// A process belongs to the command if it has the marker in its environment, or if its parent or the leader of its
// session belongs. The engine starts each command in a session of its own.

enum { PID_LIMIT = 1 << 22, KILL_ROUNDS = 20 };

// Only the pages that are touched cost memory.
static byte belongs[PID_LIMIT + 1];

static int has_variable(long process, const char *variable) {
  char text[4096];
  long file = sys(openat, process, "environ", O_RDONLY), size;
  int found = 0;
  const char *expected = variable;  // 0 while skipping another variable
  while (!found && (size = sys(read, file, text, sizeof text)) > 0) {
    for (long i = 0; i < size; i++) {
      if (text[i] == 0) {
        found |= expected && *expected == 0;
        expected = variable;
      } else if (expected) {
        expected = *expected == text[i] ? expected + 1 : 0;
      }
    }
  }
  sys(close, file);
  return found;
}

static const char *next_field(const char *text) {
  while (*text && *text++ != ' ') {}
  return text;
}

static int has_relative_that_belongs(long process) {
  char text[256];  // "pid (name) state parent group session ...", where the name may hold anything
  long file = sys(openat, process, "stat", O_RDONLY);
  long end = sys(read, file, text, sizeof text - 1);
  sys(close, file);
  if (end <= 0) return 0;
  text[end] = 0;
  while (end > 0 && text[end] != ')') end--;
  const char *parent = next_field(next_field(text + end));
  const char *session = next_field(next_field(parent));
  return belongs[number_at(parent)] || belongs[number_at(session)];
}

// Returns how many processes it added, or an error number below zero.
static int find_more(const char *marker) {
  struct listing listing;
  long proc = sys(openat, AT_FDCWD, "/proc", O_DIRECTORY);
  if (proc < 0) return proc;
  begin_listing(&listing, proc);
  int added = 0;
  for (const char *name; (name = next_name(&listing));) {
    int pid = number_at(name);
    if (pid <= 1 || belongs[pid]) continue;
    long process = sys(openat, proc, name, O_DIRECTORY);
    belongs[pid] = has_relative_that_belongs(process) || has_variable(process, marker);
    // A stopped process starts no more children, and those that it has keep their parent.
    if (belongs[pid]) added++, sys(kill, pid, SIGSTOP);
    sys(close, process);
  }
  sys(close, proc);
  return added;
}

// `first` is the command's own process, or 0 when that is not known.
static int kill_command(const char *marker, int first) {
  if (first > 1 && first <= PID_LIMIT) belongs[first] = 1, sys(kill, first, SIGSTOP);
  int added = 1;
  for (int round = 0; added > 0 && round < KILL_ROUNDS; round++) added = find_more(marker);
  for (int pid = 2; pid <= PID_LIMIT; pid++) {
    if (belongs[pid]) sys(kill, pid, SIGKILL);
  }
  return added < 0 ? -added : 0;
}
