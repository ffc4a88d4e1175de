// This file writes certificates (RFC 5280) and signing requests (RFC 2986) with P-256 keys, which node:crypto cannot
// do.
import { createPrivateKey, generateKeyPairSync, type KeyObject, randomBytes, sign, X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { ipBytes } from "./ip-bytes";
import type { KeyPair } from "./pem";

export interface CertificateSubject {
  commonName: string;
  /** Kubernetes reads these as a client's groups. */
  organizations?: string[];
  /** A host is a DNS name or an IP address. */
  hosts?: string[];
}

export interface CertificateRequest extends CertificateSubject {
  usages: ("server" | "client" | "authority")[];
  notBefore: number;
  notAfter: number;
  /** A certificate with no issuer is self-signed. */
  issuer?: KeyPair;
}

const der = (tag: number, ...parts: Buffer[]): Buffer => {
  const body = Buffer.concat(parts);
  const { length } = body;
  const size = length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.from([tag, ...size]), body]);
};
const sequence = (...parts: Buffer[]): Buffer => der(0x30, ...parts);
const integer = (bytes: Buffer): Buffer => der(0x02, bytes);
const oid = (hex: string): Buffer => der(0x06, Buffer.from(hex, "hex"));

const TRUE = der(0x01, Buffer.of(0xff));
const VERSION_3 = der(0xa0, integer(Buffer.of(2)));
/** These are the signature algorithms, by the type of the key that signs. */
const ALGORITHMS: Record<string, { id: Buffer; hash: string | null }> = {
  ec: { id: sequence(oid("2a8648ce3d040302")), hash: "sha256" },
  rsa: { id: sequence(oid("2a864886f70d01010b"), der(0x05)), hash: "sha256" },
  ed25519: { id: sequence(oid("2b6570")), hash: null },
};
const COMMON_NAME = oid("550403");
const ORGANIZATION = oid("55040a");
const KEY_USAGE = oid("551d0f");
const ALTERNATIVE_NAMES = oid("551d11");
const BASIC_CONSTRAINTS = oid("551d13");
const EXTENDED_KEY_USAGE = oid("551d25");
const EXTENSION_REQUEST = oid("2a864886f70d01090e");
const PURPOSES = { server: oid("2b06010505070301"), client: oid("2b06010505070302") };
const MAY_SIGN = der(0x03, Buffer.of(7, 0x80));
const MAY_SIGN_CERTIFICATES = der(0x03, Buffer.of(2, 0x84));

/** Makes a new key, and a certificate for it. */
export function issueCertificate(request: CertificateRequest): KeyPair {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "prime256v1" });
  const signingKey = request.issuer ? createPrivateKey(request.issuer.key) : privateKey;
  const content = sequence(
    VERSION_3,
    // The first byte keeps the serial number positive.
    integer(Buffer.concat([Buffer.of(1), randomBytes(15)])),
    algorithmOf(signingKey).id,
    request.issuer ? subjectOf(request.issuer.cert) : distinguishedName(request),
    sequence(time(request.notBefore), time(request.notAfter)),
    distinguishedName(request),
    publicKey.export({ type: "spki", format: "der" }),
    der(0xa3, sequence(...extensions(request))),
  );
  return {
    cert: new X509Certificate(signed(content, signingKey)).toString(),
    key: privateKey.export({ type: "pkcs8", format: "pem" }).toString(),
  };
}

/** Returns a certificate signing request in PEM. */
export function signingRequest(
  subject: CertificateSubject,
  keys: Record<"publicKey" | "privateKey", KeyObject>,
): string {
  const version = integer(Buffer.of(0));
  const attributes = alternativeNames(subject).map((names) => sequence(EXTENSION_REQUEST, der(0x31, sequence(names))));
  const publicKey = keys.publicKey.export({ type: "spki", format: "der" });
  const request = signed(
    sequence(version, distinguishedName(subject), publicKey, der(0xa0, ...attributes)),
    keys.privateKey,
  );
  const lines = request.toString("base64").replace(/.{1,64}/g, "$&\n");
  return `-----BEGIN CERTIFICATE REQUEST-----\n${lines}-----END CERTIFICATE REQUEST-----\n`;
}

function algorithmOf({ asymmetricKeyType }: KeyObject): (typeof ALGORITHMS)[string] {
  const algorithm = ALGORITHMS[asymmetricKeyType ?? ""];
  if (!algorithm) throw new Error(`a key of the type ${asymmetricKeyType} cannot sign a certificate`);
  return algorithm;
}

function signed(content: Buffer, key: KeyObject): Buffer {
  const { id, hash } = algorithmOf(key);
  return sequence(content, id, der(0x03, Buffer.of(0), sign(hash, content, key)));
}

/** subjectOf returns a certificate's subject as it is encoded, since clients compare an issuer's name byte by byte. */
function subjectOf(certificate: string): Buffer {
  const [content = Buffer.of()] = itemsOf(new X509Certificate(certificate).raw);
  // After the version, which may be left out, come the serial number, algorithm, issuer, validity and subject.
  return itemsOf(content).filter(([tag]) => tag !== 0xa0)[4] ?? sequence();
}

/** itemsOf splits a valid DER sequence into its encoded items. */
function itemsOf(encoded: Buffer): Buffer[] {
  const boundsAt = (offset: number): { body: number; end: number } => {
    const first = encoded.readUInt8(offset + 1);
    const lengthBytes = first < 0x80 ? 0 : first - 0x80;
    const body = offset + 2 + lengthBytes;
    return { body, end: body + (lengthBytes === 0 ? first : encoded.readUIntBE(offset + 2, lengthBytes)) };
  };
  const items: Buffer[] = [];
  for (let offset = boundsAt(0).body; offset < encoded.length; offset = boundsAt(offset).end)
    items.push(encoded.subarray(offset, boundsAt(offset).end));
  return items;
}

function distinguishedName({ commonName, organizations = [] }: CertificateSubject): Buffer {
  const part = (type: Buffer, text: string): Buffer => der(0x31, sequence(type, der(0x0c, Buffer.from(text))));
  return sequence(...organizations.map((name) => part(ORGANIZATION, name)), part(COMMON_NAME, commonName));
}

/** Years before 2050 must have two digits. */
function time(epochMs: number): Buffer {
  const digits = `${new Date(epochMs).toISOString().slice(0, 19).replace(/\D/g, "")}Z`;
  return digits < "2050" ? der(0x17, Buffer.from(digits.slice(2))) : der(0x18, Buffer.from(digits));
}

function extensions(request: CertificateRequest): Buffer[] {
  const { usages } = request;
  const isAuthority = usages.includes("authority");
  const purposes = usages.flatMap((usage) => (usage === "authority" ? [] : [PURPOSES[usage]]));
  return [
    sequence(KEY_USAGE, TRUE, der(0x04, isAuthority ? MAY_SIGN_CERTIFICATES : MAY_SIGN)),
    sequence(BASIC_CONSTRAINTS, TRUE, der(0x04, isAuthority ? sequence(TRUE) : sequence())),
    ...listed(EXTENDED_KEY_USAGE, purposes),
    ...alternativeNames(request),
  ];
}

function alternativeNames({ hosts = [] }: CertificateSubject): Buffer[] {
  const names = hosts.map((host) => (isIP(host) ? der(0x87, ipBytes(host)) : der(0x82, Buffer.from(host))));
  return listed(ALTERNATIVE_NAMES, names);
}

/** Returns the extension that lists these items, or no extension if there are none. */
function listed(id: Buffer, items: Buffer[]): Buffer[] {
  return items.length > 0 ? [sequence(id, der(0x04, sequence(...items)))] : [];
}
