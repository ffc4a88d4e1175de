// The little of Linux that the sandbox program needs. With no C library it stays at a few kilobytes.

typedef unsigned char byte;

#if defined(__x86_64__)
enum {
  SYS_read = 0, SYS_write = 1, SYS_close = 3, SYS_rt_sigprocmask = 14, SYS_socket = 41, SYS_connect = 42,
  SYS_sendto = 44, SYS_shutdown = 48, SYS_setsockopt = 54, SYS_clone = 56, SYS_wait4 = 61, SYS_kill = 62,
  SYS_chdir = 80, SYS_fchdir = 81, SYS_rt_sigtimedwait = 128, SYS_getdents64 = 217, SYS_exit_group = 231,
  SYS_openat = 257, SYS_unlinkat = 263,
};
enum { O_DIRECTORY = 0200000, O_NOFOLLOW = 0400000 };

__asm__(".globl _start\n_start: mov %rsp, %rdi\n call start");

static long syscall5(long number, long a, long b, long c, long d, long e) {
  register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = 0;
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
  return number;
}
#elif defined(__aarch64__)
enum {
  SYS_unlinkat = 35, SYS_chdir = 49, SYS_fchdir = 50, SYS_openat = 56, SYS_close = 57, SYS_getdents64 = 61,
  SYS_read = 63, SYS_write = 64, SYS_exit_group = 94, SYS_kill = 129, SYS_rt_sigprocmask = 135,
  SYS_rt_sigtimedwait = 137, SYS_socket = 198, SYS_connect = 203, SYS_sendto = 206, SYS_setsockopt = 208,
  SYS_shutdown = 210, SYS_clone = 220, SYS_wait4 = 260,
};
enum { O_DIRECTORY = 040000, O_NOFOLLOW = 0100000 };

__asm__(".globl _start\n_start: mov x0, sp\n bl start");

static long syscall5(long number, long a, long b, long c, long d, long e) {
  register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c,
                x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = 0;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
  return x0;
}
#else
#error "only amd64 and arm64 are supported"
#endif

// sys(read, fd, buffer, size) makes a system call. A negative result is an error number.
#define sys(name, ...) PADDED_SYSCALL(SYS_##name, __VA_ARGS__, 0, 0, 0, 0)
#define PADDED_SYSCALL(number, a, b, c, d, e, ...) syscall5(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e))

enum { STDIN = 0, STDOUT = 1 };
enum { ENOENT = 2, EISDIR = 21, EINVAL = 22, ENOTEMPTY = 39 };
enum { SIGINT = 2, SIGKILL = 9, SIGTERM = 15, SIGCHLD = 17, SIGSTOP = 19, SIG_BLOCK = 0, WNOHANG = 1 };
enum { AT_FDCWD = -100, AT_REMOVEDIR = 0x200, O_RDONLY = 0 };
enum { SOCK_STREAM = 1, SHUT_WR = 1, IPPROTO_TCP = 6, TCP_NODELAY = 1, MSG_NOSIGNAL = 0x4000 };

static int equal(const char *a, const char *b) {
  while (*a && *a == *b) a++, b++;
  return *a == *b;
}

// The number that the text begins with, or 0.
static int number_at(const char *text) {
  int number = 0;
  while (*text >= '0' && *text <= '9') number = number * 10 + *text++ - '0';
  return number;
}

struct listing {
  long folder, size, offset;
  _Alignas(8) char entries[4096];
};

static void begin_listing(struct listing *listing, long folder) {
  listing->folder = folder;
  listing->size = listing->offset = 0;
}

// The next name but "." and "..". After the last it returns 0, and `size` is negative if reading failed.
static const char *next_name(struct listing *listing) {
  struct entry { long inode, position; unsigned short size; byte type; char name[]; };
  for (;;) {
    if (listing->offset >= listing->size) {
      listing->offset = 0;
      listing->size = sys(getdents64, listing->folder, listing->entries, sizeof listing->entries);
      if (listing->size <= 0) return 0;
    }
    struct entry *entry = (struct entry *)(listing->entries + listing->offset);
    listing->offset += entry->size;
    if (!equal(entry->name, ".") && !equal(entry->name, "..")) return entry->name;
  }
}
