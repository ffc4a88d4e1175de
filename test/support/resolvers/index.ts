import { existsSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { PodSpec } from "../../../core/model/pod";
import { importDebianImage, RESOLVERS } from "../../../scripts/lab/debian-image";
import { isolatedCgroup } from "../../../scripts/lab/isolation";
import { run } from "../../../scripts/tool";
import { idle } from "../pods";

/** Gives the engine the image RESOLVERS, with Go's `hey`, nginx, and a `musl-lookup` that is compiled here. */
export function importResolvers(host: string) {
  return importDebianImage(host, RESOLVERS, async (root) => {
    const libc = `/${[...new Bun.Glob("**/*-linux-musl/libc.so").scanSync(root)][0]}`;
    const [source, program] = [join(import.meta.dir, "musl-lookup.c"), join(root, "usr/bin/musl-lookup")];
    const compiler = ["env", `LD_SO=${libc}`, join(root, "usr/bin/tcc")];
    await run(...compiler, "-nostdlib", "-o", program, source, root + libc);
  });
}

/** A pod with this machine's glibc, `getent` and Node, and with this folder at /resolvers. */
export function withNode(): PodSpec {
  const node = realpathSync(Bun.which("node") ?? "node");
  const system = ["/usr", "/lib", "/lib64"].filter((path) => existsSync(path)).map((path) => [path, path]);
  const mounts = [...system, [node, "/bin/node"], [import.meta.dir, "/resolvers"]];
  const volumeMounts = mounts.map(([, mountPath], index) => ({ name: `host-${index}`, mountPath, readOnly: true }));
  return {
    containers: [idle("main", { volumeMounts })],
    volumes: mounts.map(([path], index) => ({ name: `host-${index}`, hostPath: { path } })),
  };
}

/** Makes `address` the machine's name server, within the tests' own mount namespace. Declare it with `await using`. */
export async function machineResolver(folder: string, address: string) {
  if (!isolatedCgroup()) throw new Error("this test needs the namespaces of `npm test`");
  const file = join(folder, "resolv.conf");
  writeFileSync(file, `nameserver ${address}\n`);
  await run("mount", "--bind", file, "/etc/resolv.conf");
  return {
    async [Symbol.asyncDispose]() {
      await run("umount", "--lazy", "/etc/resolv.conf");
      rmSync(file);
    },
  };
}
