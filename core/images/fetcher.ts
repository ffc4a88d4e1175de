import { type Clock, TimeoutError } from "../lib/clock";
import { formatDuration } from "../lib/duration";
import { isFailure, isUnanswered, messageOf } from "../lib/errors";
import { truncate } from "../lib/text";
import type { EventNote } from "../model/event";
import type { ExactImage } from "../model/exact-image";
import { type ImageReference, parseReference } from "../model/image-reference";
import type { ObjectLookup } from "../model/manifest";
import { type Container, type Pod, pullPolicyOf } from "../model/pod";
import { SetupError } from "../model/pod-setup";
import type { ImageDetails, ImageSource, PullProgress } from "../model/runtime";
import { HIDDEN } from "../podspec/secret-mask";
import { dockerConfigLogins } from "./docker-config";
import type { ImageAccess } from "./image-access";
import { type Login, matchingLogins } from "./keyring";
import { readPullSecrets } from "./pull-secrets";
import { SharedPulls } from "./shared-pulls";

export interface FetchRequest {
  pod: Pod;
  container: Container;
  /** A rollback has chosen this image in place of what the container's image name stands for. */
  pinned?: ExactImage;
  objects: ObjectLookup;
  /** The pod may not use an image that another pod's login pulled, unless the registry accepts one of its own. */
  needsOwnLogin?: boolean;
  signal: AbortSignal;
  onEvent(note: EventNote): void;
  onProgress(progress: PullProgress): void;
}

export interface FetcherOptions {
  runtime: ImageSource;
  /** Without this, every pod may use every image on the node. */
  access?: ImageAccess;
  clock: Clock;
  /** The environment locates Docker's config.json and its credential helpers. */
  env?: NodeJS.ProcessEnv;
}

// Errors are cut to this length, because a registry may answer with a whole web page.
const MAX_ERROR_LENGTH = 1000;

/** ImageFetcher makes a container's image present, as its pull policy says. The caller backs off after a failure. */
export class ImageFetcher {
  readonly #options: FetcherOptions;
  readonly #pulls: SharedPulls;

  constructor(options: FetcherOptions) {
    this.#options = options;
    this.#pulls = new SharedPulls(options.runtime, options.clock);
  }

  /** Rejects with a SetupError, with the signal's reason, or with the runtime's own error if it cannot be asked. */
  async fetch(request: FetchRequest): Promise<ImageDetails> {
    const { container, pinned } = request;
    if (pinned) return this.#fetchPinned(request, pinned);
    const name = container.image ?? "";
    const image = parseReference(name);
    if ("problem" in image) {
      const message = `Failed to apply default image tag "${name}": couldn't parse image name "${name}": ${image.problem}`;
      report(request, "Warning", "InspectFailed", message);
      throw new SetupError("InvalidImageName", message);
    }

    const policy = pullPolicyOf(container);
    const present = await this.#usableImage(image, request);
    request.signal.throwIfAborted();
    const alreadyPresent = `Container image "${name}" already present on machine`;
    if (present && policy !== "Always") {
      report(request, "Normal", "Pulled", alreadyPresent, "image-present");
      return present;
    }
    // After `docker build -t app .`, a pull of `app` would fail, or fetch a stranger's image of that name.
    if (present && !present.fromRegistry && !container.imagePullPolicy) {
      const why = "it is not known to come from a registry, so it is not pulled unless imagePullPolicy is Always";
      report(request, "Normal", "Pulled", `${alreadyPresent}: ${why}`);
      return present;
    }
    if (policy === "Never") {
      const message = `Container image "${name}" is not present with pull policy of Never`;
      report(request, "Warning", "ErrImageNeverPull", message);
      throw new SetupError("ErrImageNeverPull", message);
    }
    return this.#pullAndReport(image, request);
  }

  /** An image that the pod may not use counts as absent, so that a pull puts the pod's logins to the registry. */
  async #usableImage(image: ImageReference, request: FetchRequest): Promise<ImageDetails | undefined> {
    const { runtime, access } = this.#options;
    const present = await runtime.image(image.exact);
    if (!present || !access || !request.needsOwnLogin) return present;
    const { entries } = readPullSecrets(request.pod, request.objects);
    const logins = matchingLogins(entries, image).map(({ credentials }) => credentials);
    return (await access.allows(image, present.id, logins)) ? present : undefined;
  }

  async #fetchPinned(request: FetchRequest, { id, repoDigest }: ExactImage): Promise<ImageDetails> {
    const { container } = request;
    const subject = `Container image "${container.image}" is rolled back to ${id}`;
    const present = await this.#options.runtime.image(id);
    if (present) {
      report(request, "Normal", "Pulled", subject, "image-present");
      return present;
    }
    if (repoDigest)
      return this.fetch({ ...request, pinned: undefined, container: { ...container, image: repoDigest } });
    const message = `${subject}, which has been removed. Build or load it again, or run \`podwright restart\` to use the name`;
    report(request, "Warning", "ErrImageNeverPull", message);
    throw new SetupError("ErrImageNeverPull", message);
  }

  async #pullAndReport(image: ImageReference, request: FetchRequest): Promise<ImageDetails> {
    const { runtime, clock } = this.#options;
    const name = request.container.image;
    const startedAt = clock.now();
    report(request, "Normal", "Pulling", `Pulling image "${name}"`);
    try {
      await this.#pullWithEachLogin(image, request);
      const pulled = await runtime.image(image.exact);
      if (!pulled) throw new Error("the engine reported success, but does not have the image");
      const took = formatDuration(clock.now() - startedAt);
      report(request, "Normal", "Pulled", `Successfully pulled image "${name}" in ${took}`);
      return pulled;
    } catch (error) {
      request.signal.throwIfAborted();
      report(request, "Warning", "Failed", `Failed to pull image "${name}": ${messageOf(error)}`);
      throw isFailure(error, "no-engine") ? error : new SetupError("ErrImagePull", messageOf(error));
    }
  }

  async #pullWithEachLogin(image: ImageReference, request: FetchRequest): Promise<void> {
    const { signal, onProgress } = request;
    const failures: string[] = [];
    for await (const login of this.#logins(image, request)) {
      try {
        const pull = (): Promise<void> =>
          this.#pulls.pull(image, { credentials: login?.credentials, signal, onProgress });
        return await (this.#options.access?.track(image, login?.isFromPod ? login.credentials : undefined, pull) ??
          pull());
      } catch (error) {
        // No other login is tried after an error that has nothing to do with the login.
        if (signal.aborted || isUnanswered(error) || error instanceof TimeoutError) throw error;
        const message = truncate(withoutSecrets(messageOf(error), login), MAX_ERROR_LENGTH);
        failures.push(login ? `${message} (with the login from ${login.origin})` : message);
      }
    }
    throw new Error(failures.join("; "));
  }

  /**
   * Yields the pod's logins, then the node's, or else undefined for an anonymous pull. A credential helper runs only if
   * it is needed.
   */
  async *#logins(image: ImageReference, request: FetchRequest): AsyncGenerator<Login | undefined> {
    const { clock, env = process.env } = this.#options;
    const { entries, problems } = readPullSecrets(request.pod, request.objects);
    for (const problem of problems) report(request, "Warning", "FailedToRetrieveImagePullSecret", problem);
    const ofPod = matchingLogins(entries, image);
    yield* ofPod.map((login) => ({ ...login, isFromPod: true }));
    const onProblem = (problem: string): void => report(request, "Warning", "FailedToRetrieveCredentials", problem);
    const ofNode = await dockerConfigLogins(image, { clock, env, signal: request.signal, onProblem });
    yield* ofNode;
    if (ofPod.length + ofNode.length === 0) yield undefined;
  }
}

function report(
  { container, onEvent }: FetchRequest,
  type: EventNote["type"],
  reason: string,
  message: string,
  code?: EventNote["code"],
): void {
  onEvent({ type, reason, message, container: container.name, ...(code && { code }) });
}

/** Hides the login in an error message. A registry may quote what it was sent, and the engine passes its words on. */
function withoutSecrets(message: string, login: Login | undefined): string {
  const { username = "", password, identityToken } = login?.credentials ?? {};
  const basicAuth = password && Buffer.from(`${username}:${password}`).toString("base64");
  return [basicAuth, identityToken, password].reduce<string>(
    (text, secret) => (secret ? text.replaceAll(secret, HIDDEN) : text),
    message,
  );
}
