import { randomBytes } from "node:crypto";
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { digest } from "../../core/lib/digest";
import { archiveBusybox } from "../../scripts/lab/busybox";
import { removeFolder } from "../../scripts/lab/folders";
import { docker } from "./engine";
import { TestProcess } from "./process";

export interface RegistryLogin {
  username: string;
  password: string;
}

export interface PushedImage {
  /** `127.0.0.1:PORT/name:tag` */
  byTag: string;
  /** `127.0.0.1:PORT/name@sha256:...` */
  byDigest: string;
}

const MEDIA_TYPE = "application/vnd.docker";

/** Debian's docker-registry on loopback, where an engine needs no TLS. With a login, it demands that one. */
export async function startRegistry(login?: RegistryLogin) {
  const folder = mkdtempSync(join(tmpdir(), "registry-"));
  const [configFile, passwordFile] = [join(folder, "config.yml"), join(folder, "htpasswd")];
  if (login) {
    const hash = await Bun.password.hash(login.password, { algorithm: "bcrypt", cost: 4 });
    writeFileSync(passwordFile, `${login.username}:${hash}\n`);
  }
  const config = {
    version: "0.1",
    storage: { filesystem: { rootdirectory: join(folder, "data") } },
    http: { addr: "127.0.0.1:0" },
    auth: login && { htpasswd: { realm: "test", path: passwordFile } },
  };
  writeFileSync(configFile, JSON.stringify(config));
  const server = new TestProcess(["docker-registry", "serve", configFile]);
  const [, host = ""] = await server.waitFor(/listening on (127\.0\.0\.1:\d+)/);
  return new TestRegistry(host, login, server, folder, readFileSync(await archiveBusybox(folder)));
}

export class TestRegistry {
  readonly #pushed: string[] = [];

  constructor(
    readonly host: string,
    private readonly login: RegistryLogin | undefined,
    private readonly server: TestProcess,
    private readonly folder: string,
    private readonly busybox: Uint8Array<ArrayBuffer>,
  ) {}

  /** Publishes busybox with `version` in the file /version. The engine takes no part, so it must really pull it. */
  async push(name: string, tag: string, { version = tag, paddingBytes = 16 } = {}): Promise<PushedImage> {
    const tars = [this.busybox, await new Bun.Archive({ version, padding: randomBytes(paddingBytes) }).bytes()];
    const config = JSON.stringify({
      architecture: process.arch === "x64" ? "amd64" : process.arch,
      os: "linux",
      config: { Env: ["PATH=/bin"], Cmd: ["/bin/sh"] },
      rootfs: { type: "layers", diff_ids: tars.map((tar) => `sha256:${digest(tar)}`) },
    });
    const layers = tars.map((tar) => this.#upload(name, "image.rootfs.diff.tar.gzip", Bun.gzipSync(tar, { level: 1 })));
    const mediaType = `${MEDIA_TYPE}.distribution.manifest.v2+json`;
    const manifest = {
      schemaVersion: 2,
      mediaType,
      layers: await Promise.all(layers),
      config: await this.#upload(name, "container.image.v1+json", Buffer.from(config)),
    };
    const body = JSON.stringify(manifest);
    await this.#request("PUT", `/v2/${name}/manifests/${tag}`, body, mediaType);
    const image = { byTag: `${this.host}/${name}:${tag}`, byDigest: `${this.host}/${name}@sha256:${digest(body)}` };
    this.#pushed.push(image.byTag, image.byDigest);
    return image;
  }

  /** Also removes what the engine pulled from it, so dispose of the nodes first. */
  async dispose() {
    await this.server.stop("SIGKILL");
    for (const reference of this.#pushed) await removeImage(reference);
    removeFolder(this.folder);
  }

  async #upload(name: string, type: string, blob: Uint8Array<ArrayBuffer>) {
    const id = `sha256:${digest(blob)}`;
    const { headers } = await this.#request("POST", `/v2/${name}/blobs/uploads/`);
    await this.#request("PUT", `${headers.get("location")}&digest=${id}`, blob);
    return { mediaType: `${MEDIA_TYPE}.${type}`, size: blob.length, digest: id };
  }

  async #request(method: string, path: string, body?: string | Uint8Array, type = "application/octet-stream") {
    const headers = { "content-type": type, ...(this.login && { authorization: `Basic ${basicAuth(this.login)}` }) };
    const response = await fetch(new URL(path, `http://${this.host}`), { method, body, headers });
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${await response.text()}`);
    return response;
  }
}

/** The `auth` of a Docker config. */
export function basicAuth({ username, password }: RegistryLogin) {
  return Buffer.from(`${username}:${password}`).toString("base64");
}

export async function removeImage(reference: string) {
  try {
    await docker.getImage(reference).remove();
  } catch (error) {
    if ((error as { statusCode?: number }).statusCode !== 404) throw error;
  }
}
