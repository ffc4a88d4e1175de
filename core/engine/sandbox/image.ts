import { digest } from "../../lib/digest";
import programs from "./programs.generated.json";
import { tar } from "./tar";

/** The program of `main.c` has this path in our image, and in every sandbox. */
export const PROGRAM_PATH = "/podwright-sandbox";

export const OWN_REPOSITORY = "localhost/podwright-sandbox";

export type Architecture = "amd64" | "arm64";

export function programLayer(architecture: Architecture): Buffer {
  return tar({ [PROGRAM_PATH.slice(1)]: Buffer.from(programs[architecture], "base64") });
}

/** Builds podwright's own image. It is reproducible, so agents that race leave no stray copy. */
export function ownImage(architecture: Architecture): { tag: string; config: Buffer; layer: Buffer } {
  const layer = programLayer(architecture);
  const config = Buffer.from(
    JSON.stringify({
      architecture,
      os: "linux",
      config: { Entrypoint: [PROGRAM_PATH] },
      rootfs: { type: "layers", diff_ids: [`sha256:${digest(layer)}`] },
    }),
  );
  return { tag: `${OWN_REPOSITORY}:${digest(config).slice(0, 12)}`, config, layer };
}
