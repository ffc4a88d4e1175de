// Prints the IPv4 addresses that musl finds for $NAME. It needs no headers or start files, which would bring in gcc.
struct addrinfo {
  int flags, family, type, protocol;
  unsigned length;
  struct { unsigned short family, port; unsigned address; } *socket;
  char *name;
  struct addrinfo *next;
};
int getaddrinfo(const char *, const char *, const struct addrinfo *, struct addrinfo **);
char *getenv(const char *);
char *inet_ntop(int, const void *, char *, unsigned);
int puts(const char *);
void exit(int);

enum { AF_INET = 2, SOCK_STREAM = 1 };

void _start(void) {
  // An array of variable length makes tcc align the stack, which is otherwise the start file's job.
  int size = 16;
  char text[size];
  struct addrinfo hints, *found;
  hints.flags = hints.family = hints.protocol = 0;
  hints.type = SOCK_STREAM;
  if (getaddrinfo(getenv("NAME"), 0, &hints, &found)) exit(1);
  for (; found; found = found->next) puts(inet_ntop(AF_INET, &found->socket->address, text, size));
  exit(0);
}
