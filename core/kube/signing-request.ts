import { generateKeyPairSync } from "node:crypto";
import type { CertificateSigningRequest } from "kubernetes-types/certificates/v1";
import { Failure } from "../lib/errors";
import { type KeyPair, keyPairOf } from "../lib/pem";
import { printable } from "../lib/text";
import { signingRequest } from "../lib/x509";
import { isApiError, type KubeClient } from "../model/cluster";
import type { Role } from "./certificate-files";

const REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const SIGNERS: Record<Role, string> = {
  client: "kubernetes.io/kube-apiserver-client-kubelet",
  server: "kubernetes.io/kubelet-serving",
};

/** A NodeSigningRequest is a new key, and the CertificateSigningRequest for a node's certificate for it. */
export class NodeSigningRequest {
  readonly name = `node-csr-${crypto.randomUUID()}`;
  readonly #keys = generateKeyPairSync("ec", { namedCurve: "prime256v1" });
  /** The cluster has answered, so after a failure only a new request can succeed. */
  isDecided = false;

  constructor(
    private readonly nodeName: string,
    private readonly role: Role,
    private readonly hosts?: string[],
  ) {}

  /**
   * Submits the request, and waits for as long as its approval takes. `onPending` is called when the cluster shows the
   * request as undecided. After a failure it may be called again.
   */
  async signed(client: KubeClient, signal: AbortSignal, onPending: () => void): Promise<KeyPair> {
    const subject = { commonName: `system:node:${this.nodeName}`, organizations: ["system:nodes"], hosts: this.hosts };
    const body: CertificateSigningRequest = {
      apiVersion: "certificates.k8s.io/v1",
      kind: "CertificateSigningRequest",
      metadata: { name: this.name },
      spec: {
        request: Buffer.from(signingRequest(subject, this.#keys)).toString("base64"),
        signerName: SIGNERS[this.role],
        usages: ["digital signature", `${this.role} auth`],
      },
    };
    await client.request({ method: "POST", path: REQUESTS, body, signal }).catch((error) => {
      if (!isApiError(error, 409)) throw error;
    });
    const outcome = await this.#outcome(client, signal, onPending);
    this.isDecided = true;
    if ("refusal" in outcome) throw new Failure("failed", printable(`the request ${this.name} was ${outcome.refusal}`));
    const key = this.#keys.privateKey.export({ type: "pkcs8", format: "pem" }).toString();
    return keyPairOf({ name: `the answer to ${this.name}`, text: outcome.certificate }, { name: "its key", text: key });
  }

  async #outcome(client: KubeClient, signal: AbortSignal, onPending: () => void): Promise<Outcome> {
    const { promise, resolve, reject } = Promise.withResolvers<Outcome>();
    const decided = new AbortController();
    const see = (request: CertificateSigningRequest | undefined): void => {
      const outcome = outcomeOf(request);
      if (outcome) resolve(outcome);
      else onPending();
    };
    client
      .follow<CertificateSigningRequest>({
        path: REQUESTS,
        fieldSelector: `metadata.name=${this.name}`,
        signal: AbortSignal.any([signal, decided.signal]),
        onList: ([request]) => see(request),
        onEvent: (type, request) => see(type === "DELETED" ? undefined : request),
        onError: reject,
      })
      .then(() => reject(signal.reason), reject);
    return promise.finally(() => decided.abort());
  }
}

type Outcome = { certificate: string } | { refusal: string };

function outcomeOf(request: CertificateSigningRequest | undefined): Outcome | undefined {
  if (!request) return { refusal: "deleted" };
  const { conditions, certificate } = request.status ?? {};
  const bad = conditions?.find(({ type }) => type === "Denied" || type === "Failed");
  if (bad) return { refusal: `${bad.type === "Denied" ? "denied" : "not signed"}: ${bad.message ?? bad.reason}` };
  return certificate ? { certificate: Buffer.from(certificate, "base64").toString() } : undefined;
}
