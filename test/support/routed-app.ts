import { readFileSync } from "node:fs";
import { join } from "node:path";
import { TestAuthority } from "../../scripts/lab/test-authority";
import { ECHO_IMAGE } from "./front-door";
import { pod } from "./pods";
import { service } from "./services";

/** One pod of `route-backend.ts`, behind a Service of each name. Their ports are 80 and are named `http`. */
export function routedApp(names: string[]) {
  const { cert, key } = new TestAuthority().issue("pod", [], { usages: ["server"], hosts: ["pod"] });
  const main = {
    name: "main",
    image: ECHO_IMAGE,
    command: ["bun", "-e", readFileSync(join(import.meta.dir, "route-backend.ts"), "utf8")],
    env: Object.entries({ SERVICES: names.join(), CERT: cert, KEY: key }).map(([name, value]) => ({ name, value })),
    readinessProbe: { tcpSocket: { port: 9000 + names.length - 1 }, initialDelaySeconds: 0, periodSeconds: 1 },
  };
  const labels = { app: "backend" };
  const services = names.map((name, index) =>
    service(name, { selector: labels, ports: [{ name: "http", port: 80, targetPort: 9000 + index }] }),
  );
  return [pod("backend", { containers: [main] }, { labels }), ...services];
}

/** Returns the Service that has answered, or else the status. */
export async function answerOf(response: Response) {
  const text = await response.text();
  return response.status === 200 ? JSON.parse(text).service : response.status;
}

/** Asks for each key of `wanted`, and returns the answers under the same keys. A URL with no scheme is of HTTP. */
export async function answersTo(node, wanted: object, init = undefined) {
  const answers = {};
  for (const url of Object.keys(wanted))
    answers[url] = await answerOf(await node.ask(url.includes("://") ? url : `http://${url}`, init));
  return answers;
}
