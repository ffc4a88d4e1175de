// The one program in podwright's sandbox image. After a change, run scripts/build-sandbox.ts.
//
//   (no arguments)     hold a pod's namespaces open
//   relay ADDRESS      carry one TCP connection over stdin and stdout
//   kill MARKER PID    kill a command and all that it started
//   empty FOLDER       delete everything in a folder
//
// The exit code is 0 or an error number.

#include "linux.h"

#include "empty.h"
#include "kill.h"
#include "relay.h"

// In a shared PID namespace this is process 1, which inherits every orphan.
static int pause_until_stopped(void) {
  unsigned long signals = 1ul << (SIGINT - 1) | 1ul << (SIGTERM - 1) | 1ul << (SIGCHLD - 1);
  sys(rt_sigprocmask, SIG_BLOCK, &signals, 0, sizeof signals);
  for (;;) {
    while (sys(wait4, -1, 0, WNOHANG) > 0) {}
    long signal = sys(rt_sigtimedwait, &signals, 0, 0, sizeof signals);
    if (signal == SIGINT || signal == SIGTERM) return 0;
  }
}

static int run(long count, char **arguments) {
  if (count == 1) return pause_until_stopped();
  if (count == 3 && equal(arguments[1], "relay")) return relay(arguments[2]);
  if (count == 4 && equal(arguments[1], "kill")) return kill_command(arguments[2], number_at(arguments[3]));
  if (count == 3 && equal(arguments[1], "empty")) return empty_folder(arguments[2]);
  return EINVAL;
}

// The kernel starts a program with the argument count on the stack, and the arguments after it.
void start(long *stack) {
  sys(exit_group, run(stack[0], (char **)(stack + 1)));
}
