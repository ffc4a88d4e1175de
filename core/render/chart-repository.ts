import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { quietly } from "../lib/errors";
import { type Place, RenderFailure, type Tool, type Workspace } from "./workspace";

export const HELM: Tool = {
  commands: [["helm"]],
  source: "from https://helm.sh/docs/intro/install/",
  // A plugin would be run for a URL that has its scheme.
  env: { HELM_NO_PLUGINS: "1", HELM_PLUGINS: "/dev/null/none", HELM_DEBUG: "false" },
};

const MOST_KEPT = 64;
const EXACT_VERSION = /^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$/;

export interface RemoteChart {
  /** This is the chart's name in its repository. With no repository, it is a URL, or `REPOSITORY/NAME` for one that Helm knows. */
  name: string;
  /** This is a URL, or `@NAME` for a repository that Helm knows. */
  repository?: string;
  version?: string;
  login?: { username: string; password: string };
  /** This is a registry's login, as a Docker `config.json`. */
  registryConfig?: string;
  /** The repository's certificate is signed by this authority, in PEM. */
  authority?: string;
  plainHttp?: boolean;
  skipsTlsCheck?: boolean;
}

/** ChartArchives has Helm fetch charts. It keeps those of an exact version, so an edit to values needs no repository. */
export class ChartArchives {
  readonly #kept = new Map<string, Uint8Array>();

  async fetch(work: Workspace, chart: RemoteChart, place: Place): Promise<Uint8Array> {
    const key = JSON.stringify([chart.repository, chart.name, chart.version]);
    const archive = this.#kept.get(key) ?? (await pull(work, chart, place));
    this.#kept.delete(key);
    if (EXACT_VERSION.test(chart.version ?? "")) this.#kept.set(key, archive);
    for (const old of [...this.#kept.keys()].slice(0, -MOST_KEPT)) this.#kept.delete(old);
    return archive;
  }
}

async function pull(work: Workspace, chart: RemoteChart, place: Place): Promise<Uint8Array> {
  const { name, repository, version, login, authority, plainHttp, skipsTlsCheck } = chart;
  const url = repository ? `${repository.replace(/\/$/, "")}/${name}` : name;
  const isInRegistry = url.startsWith("oci://");
  if (login) work.secrets.add(login.password);
  const auth = login && Buffer.from(`${login.username}:${login.password}`).toString("base64");
  const auths = auth && { [URL.parse(url)?.host ?? ""]: { auth } };
  const registryConfig = chart.registryConfig ?? (auths && JSON.stringify({ auths }));
  const [downloads, cache] = [await work.folder(), await work.folder()];
  const settings = await work.folder([
    ["authority.pem", authority ?? ""],
    ["registry.json", registryConfig ?? ""],
  ]);
  const caFile = authority && join(settings, "authority.pem");
  const common = [`--repository-cache=${cache}`];

  let reference = url;
  if (!isInRegistry && (repository || !name.includes("://"))) {
    const [, alias = "", rest = name] = /^(?:@|alias:)?([^/:]+)\/([^/]+)$/.exec(url) ?? [];
    let known = alias || (login || caFile ? undefined : await nameInHelm(work, repository ?? "", place));
    if (!known) {
      known = "repository";
      const entry = { name: known, url: repository, ...login, caFile, insecure_skip_tls_verify: skipsTlsCheck };
      const folder = await work.folder([["repositories.yaml", JSON.stringify({ repositories: [entry] })]]);
      common.push(`--repository-config=${join(folder, "repositories.yaml")}`);
    }
    const told = await work
      .run({ ...HELM, explainsOnStdout: true }, ["repo", "update", ...common, "--", known], place)
      .catch((error) => {
        throw unreachable(chart, error, place);
      });
    // Helm 3 exits with 0 when it cannot reach a repository.
    if (!(await readdir(cache)).includes(`${known}-index.yaml`))
      throw unreachable(chart, new RenderFailure(`helm failed: ${work.oneLine(told)}`), place);
    reference = `${known}/${rest}`;
  }
  const flags = [
    ...common,
    `--destination=${downloads}`,
    ...(version ? [`--version=${version}`] : []),
    ...(caFile ? [`--ca-file=${caFile}`] : []),
    ...(isInRegistry && registryConfig ? [`--registry-config=${join(settings, "registry.json")}`] : []),
    ...(plainHttp ? ["--plain-http"] : []),
    ...(skipsTlsCheck ? ["--insecure-skip-tls-verify"] : []),
  ];
  await work.run(HELM, ["pull", ...flags, "--", reference], place).catch((error) => {
    throw unreachable(chart, error, place);
  });
  const [file = ""] = await readdir(downloads);
  return readFile(join(downloads, file));
}

/** A repository that the user has added to Helm may have a login there. */
async function nameInHelm(work: Workspace, url: string, place: Place): Promise<string | undefined> {
  // Helm 3 fails if it knows no repository.
  const text = await work.run(HELM, ["repo", "list", "--output=json"], place).catch(() => "[]");
  const known: { name: string; url: string }[] = quietly(() => JSON.parse(text)) ?? [];
  return known.find((one) => one.url.replace(/\/$/, "") === url.replace(/\/$/, ""))?.name;
}

function unreachable({ name }: RemoteChart, error: unknown, place: Place): unknown {
  if (!(error instanceof RenderFailure) || error.isToolMissing) return error;
  return new RenderFailure(`the chart ${name.replace(/\/\/[^/]*@/, "//")} cannot be fetched: ${error.message}`, place);
}
