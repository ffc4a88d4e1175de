import { copyFileSync, renameSync } from "node:fs";
import { basename, join } from "node:path";
import { importBusybox, withProgram } from "../../scripts/lab/busybox";
import { importTraefik, TRAEFIK_IMAGE } from "../../scripts/lab/traefik";
import { dockerHost } from "./engine";
import { testNode } from "./node";
import { manifestText } from "./pods";
import { service } from "./services";
import { replicated } from "./workloads";

/** It has `bun`, and `echo-server.ts` at `/echo-server.ts`. */
export const ECHO_IMAGE = "localhost/echo:1";

function importEcho(host: string) {
  return importBusybox(host, ECHO_IMAGE, async (root) => {
    await withProgram(process.execPath)(root);
    renameSync(join(root, "usr/local/bin", basename(process.execPath)), join(root, "usr/local/bin/bun"));
    copyFileSync(join(import.meta.dir, "echo-server.ts"), join(root, "echo-server.ts"));
  });
}

/** The images stay for the other files of the run, since they are large. */
export async function importFrontDoorImages(host = dockerHost) {
  await Promise.all([importTraefik(host), importEcho(host)]);
}

/**
 * A node whose every command has the tests' Traefik. Use it in a `rootTest`, and declare it with `await using`. Tests that
 * run side by side need `ports` of their own.
 */
export async function frontDoorNode(ports = [80, 443]) {
  await importFrontDoorImages();
  const node = testNode();
  Object.assign(node.env, { PODWRIGHT_INGRESS_IMAGE: TRAEFIK_IMAGE, PODWRIGHT_INGRESS_PORTS: ports.join(",") });
  return Object.assign(node, {
    /** Runs `podwright sync -` on these objects, or on this text. */
    sync: (content: string | object[], ...flags: string[]) =>
      node.cli(["sync", "-", ...flags], { stdin: manifestText(content) }),
    /** Asks the front door for a URL, whatever its host resolves to. It follows no redirect, and trusts any certificate. */
    ask(url: string, init: BunFetchRequestInit = {}) {
      const { protocol, hostname, host, pathname, search } = new URL(url);
      return fetch(`${protocol}//127.0.0.1:${ports[protocol === "https:" ? 1 : 0]}${pathname}${search}`, {
        redirect: "manual",
        keepalive: false,
        ...init,
        headers: { host, ...init.headers },
        tls: { serverName: hostname, rejectUnauthorized: false, ...init.tls },
      });
    },
    routes: async () => JSON.parse((await node.cli(["status", "--routes", "-o", "json"])).stdout).items,
  });
}

/** A Deployment of `echo-server.ts`, and its Service on port 80. */
export function echoApp(name: string, { version = "1", replicas = 1, ...container } = {}) {
  const main = {
    name: "main",
    image: ECHO_IMAGE,
    command: ["bun", "/echo-server.ts"],
    env: [
      { name: "APP", value: name },
      { name: "VERSION", value: version },
    ],
    ports: [{ name: "http", containerPort: 8080 }],
    readinessProbe: { tcpSocket: { port: 8080 }, initialDelaySeconds: 0, periodSeconds: 1 },
    ...container,
  };
  return [
    service(name, { ports: [{ name: "http", port: 80, targetPort: "http" }] }),
    replicated("Deployment", name, { replicas }, { containers: [main] }),
  ];
}
