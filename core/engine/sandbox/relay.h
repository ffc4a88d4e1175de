// The engine cannot pass on that a process closed its output, nor tell a closed input from a caller that has gone.
// So both directions carry frames, laid out like the engine's own: a kind, three zeros, a big-endian size, the bytes.
//
// A STATUS frame holds one byte, 0 or an error number. On stdout the first tells how connecting went and the second
// how the connection ended. On stdin it closes the sending half. The end of stdin itself ends the relay.
//
// A sandbox outlives an upgrade of podwright, so this format must not change.

enum { DATA = 1, STATUS = 2, HEADER = 8, LARGEST_PAYLOAD = 64 * 1024 };

static byte frame[HEADER + LARGEST_PAYLOAD];

static int send_frame(byte kind, unsigned size) {
  frame[0] = kind;
  for (int i = 0; i < 4; i++) frame[4 + i] = size >> (24 - 8 * i);
  for (long done = 0, count; done < HEADER + size; done += count) {
    if ((count = sys(write, STDOUT, frame + done, HEADER + size - done)) <= 0) return 0;
  }
  return 1;
}

static void send_status(long result) {
  frame[HEADER] = -result;
  send_frame(STATUS, 1);
}

static int read_exactly(long size) {
  for (long done = 0, count; done < size; done += count) {
    if ((count = sys(read, STDIN, frame + done, size - done)) <= 0) return 0;
  }
  return 1;
}

static void copy_to_stdout(long socket) {
  long size;
  while ((size = sys(read, socket, frame + HEADER, LARGEST_PAYLOAD)) > 0 && send_frame(DATA, size)) {}
  if (size <= 0) send_status(size);
}

// Returns 0 at the end of stdin, or the error number that the socket gave.
static int copy_from_stdin(long socket) {
  while (read_exactly(HEADER)) {
    byte kind = frame[0];
    unsigned size = 0;
    for (int i = 0; i < 4; i++) size = size << 8 | frame[4 + i];
    if (size > LARGEST_PAYLOAD || !read_exactly(size)) break;
    if (kind == STATUS) sys(shutdown, socket, SHUT_WR);
    for (long done = 0, count; kind == DATA && done < size; done += count) {
      if ((count = sys(sendto, socket, frame + done, size - done, MSG_NOSIGNAL)) < 0) return -count;
    }
  }
  return 0;
}

static int hex_digit(char digit) {
  return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

// The address is a `struct sockaddr` in lower-case hexadecimal.
static int relay(const char *hex) {
  static byte address[28];
  unsigned size = 0;
  for (; hex[0] && hex[1] && size < sizeof address; hex += 2) address[size++] = hex_digit(hex[0]) << 4 | hex_digit(hex[1]);

  long socket = sys(socket, address[0], SOCK_STREAM, 0);
  long child = socket < 0 ? socket : sys(clone, SIGCHLD);
  if (child < 0) {
    send_status(child);
    return -child;
  }
  // The child connects, so that the parent notices a caller that gives up waiting.
  if (child == 0) {
    int on = 1;
    sys(setsockopt, socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    long result = sys(connect, socket, address, size);
    send_status(result);
    if (result == 0) copy_to_stdout(socket);
    return 0;
  }
  // After an error the child still delivers what has arrived.
  int error = copy_from_stdin(socket);
  if (error == 0) sys(kill, child, SIGKILL);
  sys(wait4, child, 0, 0);
  return error;
}
