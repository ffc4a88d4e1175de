import type * as core from "kubernetes-types/core/v1";
import { quietly } from "../lib/errors";
import { isObject } from "../lib/json";
import type { Claim, ConfigMap, Secret } from "../model/manifest";
import type { Metadata } from "../model/pod";
import { formatBytes } from "../model/quantity";
import { DATA_KEY } from "./checks/rules";
import { didYouMean, quoted } from "./diagnostics";
import type { Field } from "./field";
import { MAX_DATA_BYTES } from "./limits";

type Data = Record<string, string>;

const ACCESS_MODES = ["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"];
const COPY_ANNOTATION = /\/(original|applied|last-applied[\w-]*)$/;
const KEYS_BY_SECRET_TYPE = new Map([
  ["kubernetes.io/dockerconfigjson", [".dockerconfigjson"]],
  ["kubernetes.io/dockercfg", [".dockercfg"]],
  ["kubernetes.io/ssh-auth", ["ssh-privatekey"]],
  ["kubernetes.io/tls", ["tls.crt", "tls.key"]],
]);

export function readConfigMap(root: Field<core.ConfigMap>, metadata: Metadata): ConfigMap {
  const data = root.get("data");
  const binaryData = root.get("binaryData");
  checkKeys(data);
  checkKeys(binaryData);
  for (const [key, field] of binaryData.entries()) {
    if (data.get(key).present) field.error("is also a key of data. Keep one");
  }
  checkSize(data, sizeOf(data.value, "utf8") + sizeOf(binaryData.value, "base64"));
  return { ...root.value, apiVersion: "v1", kind: "ConfigMap", metadata };
}

export function readSecret(root: Field<core.Secret>, metadata: Metadata): Secret {
  checkKeys(root.get("data"));
  checkKeys(root.get("stringData"));
  const { stringData = {}, ...secret } = root.value ?? {};
  const encoded = Object.entries(stringData).map(([key, text]) => [key, Buffer.from(text).toString("base64")]);
  const data: Data = Object.fromEntries([...Object.entries(secret.data ?? {}), ...encoded]);
  const written = root.get(secret.data || encoded.length === 0 ? "data" : "stringData");
  checkSize(written, sizeOf(data, "base64"));
  for (const key of KEYS_BY_SECRET_TYPE.get(secret.type ?? "") ?? []) {
    const value = data[key];
    if (value === undefined) written.error(`needs the key ${key}, because the type is ${secret.type}. Add it`);
    else if (key.startsWith(".docker") && !isJsonObject(Buffer.from(value, "base64").toString())) {
      written.get(key).error("is not a JSON object. Use the content of Docker's config.json");
    }
  }
  if (secret.type === "kubernetes.io/service-account-token" && !data.token) {
    root.get("type").note("no token is filled in: there are no service accounts without a cluster");
  }
  return { ...secret, apiVersion: "v1", kind: "Secret", metadata: withoutCopies(metadata), data };
}

/** Drops the annotations in which a deployment tool keeps a copy of a Secret. Only its data is stored encrypted. */
function withoutCopies({ annotations, ...metadata }: Metadata): Metadata {
  const kept = Object.entries(annotations ?? {}).filter(([key]) => !COPY_ANNOTATION.test(key));
  return kept.length > 0 ? { ...metadata, annotations: Object.fromEntries(kept) } : metadata;
}

/** An API server also demands a size and an access mode. Here they only help to pick a PersistentVolume. */
export function readClaim(root: Field<core.PersistentVolumeClaim>, metadata: Metadata): Claim {
  checkAccessModes(root.get("spec").get("accessModes"));
  return { ...root.value, apiVersion: "v1", kind: "PersistentVolumeClaim", metadata };
}

export function checkAccessModes(modes: Field<string[]>): void {
  for (const mode of modes.items()) {
    const { value = "" } = mode;
    if (ACCESS_MODES.includes(value)) continue;
    mode.error(
      `cannot be ${quoted(value)}. ${didYouMean(value, ACCESS_MODES, `Use one of ${ACCESS_MODES.join(", ")}`)}`,
    );
  }
}

function checkKeys(data: Field<Data>): void {
  for (const [key, field] of data.entries()) {
    if (!DATA_KEY.test(key)) field.error(`the key is not valid. Use ${DATA_KEY.wanted}`);
  }
}

function sizeOf(data: Data | undefined, encoding: BufferEncoding): number {
  return Object.values(data ?? {}).reduce((sum, value) => sum + Buffer.byteLength(value, encoding), 0);
}

function checkSize(field: Field<Data>, bytes: number): void {
  if (bytes <= MAX_DATA_BYTES) return;
  field.error(`is past the limit of ${formatBytes(MAX_DATA_BYTES)}B. Split it, or mount the files from a hostPath`);
}

function isJsonObject(text: string): boolean {
  return isObject(quietly(() => JSON.parse(text)));
}
