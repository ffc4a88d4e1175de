import { quietly } from "../lib/errors";

import { isObject } from "../lib/json";
import { DOCKER_HUB, type ImageReference } from "../model/image-reference";
import type { RegistryCredentials } from "../model/runtime";

export interface Login {
  /** The origin says where the login came from, for messages: `secret "regcred"`. */
  origin: string;
  credentials: RegistryCredentials;
  /** The login is from a pod's Secret. Any other is the node's, and serves every pod. */
  isFromPod?: boolean;
}

/**
 * A KeyringEntry is a login for the images in its `scope`, such as `registry.example.com` or `*.example.com:5000/team`.
 */
export interface KeyringEntry {
  scope: string;
  origin: string;
  credentials: Omit<RegistryCredentials, "server">;
}

export type JsonObject = Record<string, unknown>;

export function asObject(value: unknown): JsonObject | undefined {
  return isObject(value) ? value : undefined;
}

export function asText(value: unknown): string | undefined {
  return typeof value === "string" && value !== "" ? value : undefined;
}

/** The parser's own error is dropped, because it quotes the text, which may hold a password. */
export function parseJsonObject(text: string): JsonObject | undefined {
  return quietly(() => asObject(JSON.parse(text)));
}

/** Returns the name that Docker keeps a registry's login under. */
export function serverOf({ registry }: ImageReference): string {
  return registry === DOCKER_HUB ? "https://index.docker.io/v1/" : registry;
}

/** Reads the `auths` of a Docker config. Entries with no login, which stand in for a helper's, are left out. */
export function readAuths(auths: JsonObject, origin: string): KeyringEntry[] {
  return Object.entries(auths).flatMap(([address, value]) => {
    const entry = asObject(value) ?? {};
    const pair = /^([^:]*):(.*)$/s.exec(Buffer.from(asText(entry.auth) ?? "", "base64").toString());
    const credentials = {
      username: asText(pair ? pair[1] : entry.username),
      password: asText(pair ? pair[2] : entry.password),
      identityToken: asText(entry.identitytoken),
    };
    return Object.values(credentials).some(Boolean) ? [{ scope: scopeOf(address), origin, credentials }] : [];
  });
}

/** Returns the logins for an image by the kubelet's rules, the most specific first. */
export function matchingLogins(entries: KeyringEntry[], image: ImageReference): Login[] {
  const covering = entries.filter(({ scope }) => covers(scope, image));
  const forHub = image.registry === DOCKER_HUB ? entries.filter(({ scope }) => scope === `index.${DOCKER_HUB}`) : [];
  // In descending order, a longer path comes before its prefix and a name before a wildcard.
  covering.sort((a, b) => Number(a.scope < b.scope) - Number(a.scope > b.scope));
  return [...covering, ...forHub].map(({ origin, credentials }) => ({
    origin,
    credentials: { ...credentials, server: serverOf(image) },
  }));
}

function scopeOf(address: string): string {
  const [host, path] = splitAtPath(address.replace(/^https?:\/\//, ""));
  const withoutApiVersion = path.replace(/^\/v[12]\//, "/");
  return withoutApiVersion === "/" ? host : host + withoutApiVersion;
}

function covers(scope: string, { registry, repository }: ImageReference): boolean {
  const [host, path] = splitAtPath(scope);
  const [wanted, actual] = [splitHost(host), splitHost(registry)];
  return (
    wanted.port === actual.port &&
    wanted.labels.length === actual.labels.length &&
    wanted.labels.every((pattern, index) => labelMatches(pattern, actual.labels[index] ?? "")) &&
    `/${repository}`.startsWith(path)
  );
}

function labelMatches(pattern: string, label: string): boolean {
  return pattern === label || (/^[\w*-]+$/.test(pattern) && new Bun.Glob(pattern).match(label));
}

function splitAtPath(address: string): [host: string, path: string] {
  const slash = address.indexOf("/");
  return slash < 0 ? [address, ""] : [address.slice(0, slash), address.slice(slash)];
}

function splitHost(host: string): { labels: string[]; port: string } {
  const port = /:\d+$/.exec(host)?.[0] ?? "";
  return { labels: host.slice(0, host.length - port.length).split("."), port };
}
