import { expect, test } from "bun:test";
import { NoResponse } from "../../../core/probes/handler";
import { ReplyReader } from "../../../core/probes/http-reply";

const OK = "HTTP/1.1 200 OK\r\n";
const CHUNKED = `${OK}Transfer-Encoding: Chunked\r\n\r\n`;

/** The status and body, or whose fault it is and why. */
function read(reply: string, pieceBytes: number) {
  const [reader, bytes] = [new ReplyReader(() => true), Buffer.from(reply)];
  try {
    let at = 0;
    while (at < bytes.length && !reader.take(bytes.subarray(at, at + pieceBytes))) at += pieceBytes;
    const { status, body } = reader.end();
    return `${status} ${body}`;
  } catch (error) {
    return `${error instanceof NoResponse ? "failure" : "error"}: ${error.message}`;
  }
}

test.each([
  [`${OK}Content-Length: 2\r\nContent-Length:  2 \r\n\r\nok more`, "200 ok"],
  [`${OK}X-A : b\r\nContent-Length : 1\r\n\r\nok`, "200 ok"],
  [`${OK}X: a\r\n b\r\n\tc\r\ncontent-length: 2\r\n\r\nok`, "200 ok"],
  [`${OK}Content-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n`, "200 ok"],
  [`${CHUNKED}1;a=b\r\no\r\nA \r\nk, and é!\r\n0\r\nX: y\r\n\r\n`, "200 ok, and é!"],
  ["HTTP/1.0 200 OK\nTransfer-Encoding: gzip\nX: é\n\nok", "200 ok"],
  ["HTTP/1.1  500 \x1b[2J\r\n\r\n", "500 "],
  ["HTTP/1.1 204\r\nContent-Length: 9\r\n\r\nok", "204 "],
  ["HTTP/1.1 101 Switching\r\n\r\nframes", "101 "],
  [`${"HTTP/1.1 100 Continue\r\n\r\n".repeat(100)}${OK}\r\nok`, "200 ok"],
  ["HTTP/1.1 100 Continue\r\n\r\n".repeat(101), "failure: too many 1xx informational responses"],
  ["", "failure: EOF"],
  [`${OK}X: a\r\n`, "failure: unexpected EOF"],
  ["SSH-2.0-x", 'failure: malformed HTTP response "SSH-2.0-x"'],
  ["HTTP/1.1 2000 OK\r\n\r\n", 'failure: malformed HTTP response "HTTP/1.1 2000 OK"'],
  [`${OK}no colon\r\n\r\n`, "failure: malformed HTTP response: a header line is invalid"],
  [`${OK} X: a\r\n\r\n`, "failure: malformed HTTP response: a header line is invalid"],
  [`${OK}X: \x00\r\n\r\n`, "failure: malformed HTTP response: a header line is invalid"],
  [`${OK}Content-Length: 2\r\nContent-Length: 3\r\n\r\nok`, 'failure: bad Content-Length "2, 3"'],
  [`${OK}Content-Length: -1\r\n\r\n`, 'failure: bad Content-Length "-1"'],
  [`${OK}Transfer-Encoding: gzip\r\n\r\n`, 'failure: unsupported transfer encoding: "gzip"'],
  [`${OK}Content-Length: 3\r\n\r\nok`, "error: unexpected EOF"],
  [`${CHUNKED}2\r\nok\r\n`, "error: unexpected EOF"],
  [`${CHUNKED}zz\r\n`, "error: invalid chunk length"],
  [`${CHUNKED}1\r\nok\r\n`, "error: malformed chunked encoding"],
])("%j is %j, however it is cut", (reply, outcome) => {
  for (const pieceBytes of [1, 7, 1000]) expect(read(reply, pieceBytes)).toBe(outcome);
});

test.each([
  ["large 1xx replies", "", `HTTP/1.1 103\r\nLink: ${"l".repeat(20_000)}\r\n\r\n`, "failure"],
  ["headers", OK, "Location: /\r\n", "failure"],
  ["one header", `${OK}X: `, "y", "failure"],
  ["folded lines", `${OK}Location: /\r\n`, " a\n", "failure"],
  ["chunk extensions", CHUNKED, `1;${"e".repeat(4000)}\r\nx\r\n`, "error"],
])("a flood of %s is given up after 1 MiB", (_name, start, unit, result) => {
  const flood = start + unit.repeat(Math.ceil((1.01 * 2 ** 20) / unit.length));
  expect(read(flood, 65_536)).toBe(`${result}: server response headers exceeded 1048576 bytes`);
});

test("of a body, 10 KiB are read", () => {
  for (const head of [`${OK}\r\n`, `${OK}Content-Length: 99999\r\n\r\n`, `${CHUNKED}fffff\r\n`])
    expect(read(head + "x".repeat(20_000), 4096)).toBe(`200 ${"x".repeat(10_240)}`);
});
