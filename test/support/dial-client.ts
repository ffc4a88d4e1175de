// This program dials places such as `tcp 10.0.0.1 80` or `udp 10.0.0.1 53`, and prints which of them answer. Its first
// argument says of each whether it should. It waits long for those, so a slow machine cannot make an open place look closed.
// Its second argument is the first of the local UDP ports that it may use.

import { createSocket } from "node:dgram";
import { connect } from "node:net";

const [PATIENCE_MS, LAST_CHANCE_MS, RESEND_MS] = [20_000, 300, 200];

const expected: Record<string, boolean> = JSON.parse(process.argv[2] ?? "");
const answered = Object.fromEntries(Object.keys(expected).map((place) => [place, false]));

const awaited = Object.keys(expected).flatMap((place, index) => {
  const [protocol, host = "", port] = place.split(" ");
  const ended = new Promise<void>((resolve) => {
    const onAnswer = () => {
      answered[place] = true;
      resolve();
    };
    if (protocol === "tcp") return void connect(Number(port), host, onAnswer).on("error", () => resolve());
    const socket = createSocket("udp4", onAnswer).on("error", () => {});
    const send = () => socket.send("?", Number(port), host);
    socket.bind(Number(process.argv[3]) + index, () => {
      send();
      setInterval(send, RESEND_MS);
    });
  });
  return expected[place] ? ended : [];
});

await Promise.race([Promise.all(awaited), Bun.sleep(PATIENCE_MS)]);
await Bun.sleep(LAST_CHANCE_MS);
await Bun.write(Bun.stdout, JSON.stringify(answered));
process.exit(0);
