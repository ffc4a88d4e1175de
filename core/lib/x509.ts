// This file writes certificates (RFC 5280) and signing requests (RFC 2986) with P-256 keys, which node:crypto cannot
// do.
import { generateKeyPairSync, type KeyObject, randomBytes, sign, X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { ipBytes } from "./ip-bytes";
import type { KeyPair } from "./pem";

export interface CertificateSubject {
  commonName: string;
  /** Kubernetes reads these as a client's groups. */
  organizations?: string[];
}

export interface CertificateRequest extends CertificateSubject {
  usages: ("server" | "client" | "authority")[];
  /** A host is a DNS name or an IP address. */
  hosts?: string[];
  notBefore: number;
  notAfter: number;
  /** A certificate with no issuer is self-signed. */
  issuer?: CertificateSubject & { key: string };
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
const ECDSA_WITH_SHA256 = sequence(oid("2a8648ce3d040302"));
const COMMON_NAME = oid("550403");
const ORGANIZATION = oid("55040a");
const KEY_USAGE = oid("551d0f");
const ALTERNATIVE_NAMES = oid("551d11");
const BASIC_CONSTRAINTS = oid("551d13");
const EXTENDED_KEY_USAGE = oid("551d25");
const PURPOSES = { server: oid("2b06010505070301"), client: oid("2b06010505070302") };
const MAY_SIGN = der(0x03, Buffer.of(7, 0x80));
const MAY_SIGN_CERTIFICATES = der(0x03, Buffer.of(2, 0x84));

/** Makes a new key, and a certificate for it. */
export function issueCertificate(request: CertificateRequest): KeyPair {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "prime256v1" });
  const content = sequence(
    VERSION_3,
    // The first byte keeps the serial number positive.
    integer(Buffer.concat([Buffer.of(1), randomBytes(15)])),
    ECDSA_WITH_SHA256,
    distinguishedName(request.issuer ?? request),
    sequence(time(request.notBefore), time(request.notAfter)),
    distinguishedName(request),
    publicKey.export({ type: "spki", format: "der" }),
    der(0xa3, sequence(...extensions(request))),
  );
  return {
    cert: new X509Certificate(signed(content, request.issuer?.key ?? privateKey)).toString(),
    key: privateKey.export({ type: "pkcs8", format: "pem" }).toString(),
  };
}

/** Returns a certificate signing request in PEM. */
export function signingRequest(
  subject: CertificateSubject,
  keys: Record<"publicKey" | "privateKey", KeyObject>,
): string {
  const [version, noAttributes] = [integer(Buffer.of(0)), der(0xa0)];
  const publicKey = keys.publicKey.export({ type: "spki", format: "der" });
  const request = signed(sequence(version, distinguishedName(subject), publicKey, noAttributes), keys.privateKey);
  const lines = request.toString("base64").replace(/.{1,64}/g, "$&\n");
  return `-----BEGIN CERTIFICATE REQUEST-----\n${lines}-----END CERTIFICATE REQUEST-----\n`;
}

function signed(content: Buffer, key: KeyObject | string): Buffer {
  return sequence(content, ECDSA_WITH_SHA256, der(0x03, Buffer.of(0), sign("sha256", content, key)));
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

function extensions({ usages, hosts = [] }: CertificateRequest): Buffer[] {
  const isAuthority = usages.includes("authority");
  const purposes = usages.flatMap((usage) => (usage === "authority" ? [] : [PURPOSES[usage]]));
  const names = hosts.map((host) => (isIP(host) ? der(0x87, ipBytes(host)) : der(0x82, Buffer.from(host))));
  const listed = (id: Buffer, items: Buffer[]): Buffer[] =>
    items.length > 0 ? [sequence(id, der(0x04, sequence(...items)))] : [];
  return [
    sequence(KEY_USAGE, TRUE, der(0x04, isAuthority ? MAY_SIGN_CERTIFICATES : MAY_SIGN)),
    sequence(BASIC_CONSTRAINTS, TRUE, der(0x04, isAuthority ? sequence(TRUE) : sequence())),
    ...listed(EXTENDED_KEY_USAGE, purposes),
    ...listed(ALTERNATIVE_NAMES, names),
  ];
}
