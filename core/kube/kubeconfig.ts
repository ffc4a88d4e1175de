import { dirname, resolve } from "node:path";
import { parse, YAMLError } from "yaml";
import { Failure } from "../lib/errors";
import { certificatesIn, type KeyPair, keyPairOf, type Named, readCredentialFile, renewable } from "../lib/pem";
import { bearerToken, type Credential } from "./credentials";
import type { ExecPlugin } from "./exec-plugin";
import { KubeconfigFields } from "./fields";

/** A Connection says how to reach an API server. What comes from a file is a function, which reads the file again. */
export interface Connection {
  server: URL;
  serverName?: string;
  insecure: boolean;
  /** The system's certificate authorities are used if this is absent. */
  authority?: () => string;
}

type User = { type: "static"; credential(): Credential } | { type: "exec"; plugin: ExecPlugin };

const EXEC_VERSIONS = ["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"];
const EXEC_EXTENSION = "client.authentication.k8s.io/exec";
const UNSUPPORTED_USER_FIELDS = ["username", "password", "auth-provider", "as", "as-uid", "as-groups", "as-user-extra"];

/**
 * Reads a kubeconfig's current context. The user is read separately, so that a node that has lost its certificate can
 * still find the server. `flag` is the flag that named the file.
 */
export function readCurrentContext(file: string, flag = "--kubeconfig"): { connection: Connection; readUser(): User } {
  const root = new KubeconfigFields(file, "", parseYaml(file, readCredentialFile(flag, file).text));
  const folder = dirname(resolve(file));
  const entry = (kind: string, from: KubeconfigFields, key: string): KubeconfigFields => {
    const name = from.required(key);
    const found = root.children(`${kind}s`).find((each) => each.text("name") === name);
    if (!found) throw from.wrong(key, `is "${name}", but ${kind}s has no entry of that name`);
    return found.child(kind);
  };
  const context = entry("context", root, "current-context");
  const cluster = entry("cluster", context, "cluster");
  const connection = connectionOf(cluster, folder);
  const describeCluster = (): object => clusterInfo(cluster, connection);
  return { connection, readUser: () => userOf(entry("user", context, "user"), folder, describeCluster) };
}

function userOf(user: KubeconfigFields, folder: string, describeCluster: () => object): User {
  const unsupported = UNSUPPORTED_USER_FIELDS.find((key) => user.has(key));
  if (unsupported) throw user.wrong(unsupported, "is not supported. Use a client certificate, a token or exec.");

  const [keyPair, token] = [keyPairFrom(user, folder), tokenFrom(user, folder)];
  // As in kubectl, a key pair or a token wins over a plugin.
  if (keyPair || token) return { type: "static", credential: () => ({ keyPair: keyPair?.(), token: token?.() }) };
  if (!user.has("exec")) throw user.wrong("client-certificate", "is missing, and there is no token, tokenFile or exec");
  return { type: "exec", plugin: pluginFrom(user.child("exec"), folder, describeCluster) };
}

function parseYaml(file: string, text: string): unknown {
  try {
    return parse(text, { logLevel: "error", merge: true });
  } catch (error) {
    // The parser's own message is dropped, because it quotes the line, which may hold a credential.
    const line = error instanceof YAMLError ? error.linePos?.[0].line : undefined;
    throw new Failure("usage", `kubeconfig ${file} is not valid YAML${line ? ` at line ${line}` : ""}`);
  }
}

function connectionOf(cluster: KubeconfigFields, folder: string): Connection {
  if (cluster.has("proxy-url")) throw cluster.wrong("proxy-url", "is not supported: connect directly");
  const address = cluster.required("server");
  const server = URL.parse(address.includes("://") ? address : `https://${address}`);
  if (server?.protocol !== "https:" || server.username || server.password || server.search || server.hash) {
    throw cluster.wrong("server", "must look like https://HOST[:PORT][/PATH]");
  }
  const insecure = cluster.flag("insecure-skip-tls-verify");
  const source = fileOrData(cluster, "certificate-authority", folder);
  if (insecure && source) throw cluster.wrong("insecure-skip-tls-verify", "cannot go with a certificate authority");
  const authority = source && renewable(() => [source()], certificatesIn);
  return { server, serverName: cluster.text("tls-server-name"), insecure, authority };
}

function fileOrData(fields: KubeconfigFields, key: string, folder: string): (() => Named) | undefined {
  const [path, data] = [fields.text(key), fields.text(`${key}-data`)];
  if (path && data) throw fields.wrong(key, `and ${key}-data are both set. Keep one.`);
  if (path) return () => readCredentialFile(fields.nameOf(key), resolve(folder, path));
  if (!data) return undefined;
  if (!/^[A-Za-z0-9+/=\s]+$/.test(data)) throw fields.wrong(`${key}-data`, "is not base64");
  const inline = { name: fields.nameOf(`${key}-data`), text: Buffer.from(data, "base64").toString() };
  return () => inline;
}

function keyPairFrom(user: KubeconfigFields, folder: string): (() => KeyPair) | undefined {
  const [certificate, key] = [fileOrData(user, "client-certificate", folder), fileOrData(user, "client-key", folder)];
  if (certificate && key) return renewable(() => [certificate(), key()], keyPairOf);
  if (certificate) throw user.wrong("client-key", "is missing, and the client certificate needs it");
  if (key) throw user.wrong("client-certificate", "is missing, and the client key needs it");
  return undefined;
}

function tokenFrom(user: KubeconfigFields, folder: string): (() => string) | undefined {
  const [path, text] = [user.text("tokenFile"), user.text("token")];
  if (path) return renewable(() => [readCredentialFile(user.nameOf("tokenFile"), resolve(folder, path))], bearerToken);
  if (!text) return undefined;
  const token = bearerToken({ name: user.nameOf("token"), text });
  return () => token;
}

function pluginFrom(exec: KubeconfigFields, folder: string, describeCluster: () => object): ExecPlugin {
  const apiVersion = exec.required("apiVersion");
  if (!EXEC_VERSIONS.includes(apiVersion)) throw exec.wrong("apiVersion", `must be ${EXEC_VERSIONS.join(" or ")}`);
  if (!["Never", "IfAvailable"].includes(exec.text("interactiveMode") ?? "Never")) {
    throw exec.wrong("interactiveMode", "must be Never or IfAvailable: an agent has no terminal to ask on");
  }
  const command = exec.required("command");
  const program = Bun.which(command.includes("/") ? resolve(folder, command) : command);
  if (!program)
    throw exec.wrong("command", `is not a program that can be run. ${exec.text("installHint") ?? ""}`.trim());
  return {
    name: exec.nameOf("command"),
    apiVersion,
    command: [program, ...exec.texts("args")],
    env: Object.fromEntries(exec.children("env").map((each) => [each.required("name"), each.text("value") ?? ""])),
    cluster: exec.flag("provideClusterInfo") ? describeCluster() : undefined,
  };
}

function clusterInfo(cluster: KubeconfigFields, connection: Connection): object {
  const extension = cluster.children("extensions").find((each) => each.text("name") === EXEC_EXTENSION);
  return { ...clusterEntry(connection), server: cluster.required("server"), config: extension?.raw("extension") };
}

/** Returns the connection as a kubeconfig's `cluster` entry that refers to no file. */
export function clusterEntry({ server, serverName, insecure, authority }: Connection): object {
  return {
    server: server.href.replace(/\/+$/, ""),
    "tls-server-name": serverName,
    "insecure-skip-tls-verify": insecure || undefined,
    "certificate-authority-data": authority && Buffer.from(authority()).toString("base64"),
  };
}
