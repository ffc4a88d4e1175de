const ENOSYS = 38;
const CLONE_NEWUSER = 0x10000000;

/** The engine's own profile refuses these calls, which a process with no capabilities could otherwise make. */
const REFUSED = [
  ...["unshare", "setns", "mount", "bpf", "perf_event_open", "userfaultfd", "personality"],
  ...["keyctl", "add_key", "request_key", "io_uring_setup"],
  ...["ptrace", "process_vm_readv", "process_vm_writev", "kcmp", "pidfd_getfd"],
  ...["move_pages", "migrate_pages", "mbind", "set_mempolicy", "vmsplice"],
];

/**
 * The sandbox runs only our own program, so it gets this short profile. The engine's lists some 400 calls for three
 * architectures, and compiling it takes a sixth of a start.
 */
export const SANDBOX_SECCOMP = JSON.stringify({
  defaultAction: "SCMP_ACT_ALLOW",
  syscalls: [
    { names: REFUSED, action: "SCMP_ACT_ERRNO" },
    {
      names: ["clone"],
      action: "SCMP_ACT_ERRNO",
      args: [{ index: 0, op: "SCMP_CMP_MASKED_EQ", value: CLONE_NEWUSER, valueTwo: CLONE_NEWUSER }],
    },
    // A filter cannot read the flags of `clone3`. On ENOSYS a C library falls back to `clone`.
    { names: ["clone3"], action: "SCMP_ACT_ERRNO", errnoRet: ENOSYS },
  ],
});
