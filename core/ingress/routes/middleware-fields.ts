import {
  addressRange,
  boolean,
  choice,
  duration,
  type Field,
  header,
  headerValue,
  integer,
  listOf,
  mapOf,
  regexp,
  statusRange,
  struct,
  text,
} from "./fields";

// The fields here are those of Traefik 3.7's Middleware resource. None of them names a file.

function flags(names: string): Record<string, Field<boolean>> {
  return Object.fromEntries(names.split(" ").map((name) => [name, boolean]));
}

const texts = listOf(text);
const headers = listOf(header);
const headerValues = mapOf(header, headerValue);
const ipStrategy = struct({ depth: integer, excludedIPs: listOf(addressRange), ipv6Subnet: integer });
const sourceCriterion = struct({ ipStrategy, requestHeaderName: header, requestHost: boolean });
const encoding = choice("gzip", "br", "zstd");
const NAME_PARTS = "country province locality organization commonName serialNumber domainComponent";

export const REFERENCE = struct({ name: text, namespace: text }, "name");

export const HEADERS = struct({
  customRequestHeaders: headerValues,
  customResponseHeaders: headerValues,
  accessControlAllowHeaders: listOf(headerValue),
  accessControlAllowMethods: listOf(headerValue),
  accessControlAllowOriginList: listOf(headerValue),
  accessControlAllowOriginListRegex: listOf(regexp),
  accessControlExposeHeaders: listOf(headerValue),
  accessControlMaxAge: integer,
  allowedHosts: texts,
  hostsProxyHeaders: headers,
  sslProxyHeaders: headerValues,
  stsSeconds: integer,
  customFrameOptionsValue: headerValue,
  customBrowserXSSValue: headerValue,
  contentSecurityPolicy: headerValue,
  contentSecurityPolicyReportOnly: headerValue,
  publicKey: headerValue,
  referrerPolicy: headerValue,
  permissionsPolicy: headerValue,
  featurePolicy: headerValue,
  sslHost: text,
  ...flags("accessControlAllowCredentials addVaryHeader stsIncludeSubdomains stsPreload forceSTSHeader frameDeny"),
  ...flags("contentTypeNosniff browserXssFilter isDevelopment sslRedirect sslTemporaryRedirect sslForceHost"),
});

export const IP_ALLOW_LIST = struct(
  { sourceRange: listOf(addressRange), ipStrategy, rejectStatusCode: integer },
  "sourceRange",
);

export const REDIRECT_SCHEME = struct({ scheme: choice("http", "https"), port: integer, permanent: boolean }, "scheme");

export const PASSWORD_AUTH = struct(
  { secret: text, realm: headerValue, removeHeader: boolean, headerField: header },
  "secret",
);

export const FORWARD_AUTH = struct(
  {
    address: text,
    tls: struct({ caSecret: text, certSecret: text, insecureSkipVerify: boolean, caOptional: boolean }),
    authResponseHeaders: headers,
    authResponseHeadersRegex: regexp,
    authRequestHeaders: headers,
    addAuthCookiesToResponse: texts,
    headerField: header,
    maxBodySize: integer,
    maxResponseBodySize: integer,
    authSigninURL: headerValue,
    trustForwardHeader: boolean,
    forwardBody: boolean,
    preserveLocationHeader: boolean,
    preserveRequestMethod: boolean,
  },
  "address",
);

export const ERRORS = struct(
  {
    status: listOf(statusRange),
    statusRewrites: mapOf(statusRange, integer),
    query: text,
    service: struct(
      { name: text, namespace: text, kind: text, port: text, scheme: text, passHostHeader: boolean },
      "name",
    ),
  },
  "status",
  "service",
);

/** PASSED_THROUGH are the types of Middleware that Traefik's file takes just as the resource has them. */
export const PASSED_THROUGH: Record<string, Field<object>> = {
  addPrefix: struct({ prefix: text }, "prefix"),
  stripPrefix: struct({ prefixes: texts, forceSlash: boolean }, "prefixes"),
  stripPrefixRegex: struct({ regex: listOf(regexp) }, "regex"),
  replacePath: struct({ path: text }, "path"),
  replacePathRegex: struct({ regex: regexp, replacement: text }, "regex"),
  redirectRegex: struct({ regex: regexp, replacement: text, permanent: boolean }, "regex", "replacement"),
  ipAllowList: IP_ALLOW_LIST,
  headers: HEADERS,
  rateLimit: struct({ average: integer, period: duration, burst: integer, sourceCriterion }),
  inFlightReq: struct({ amount: integer, sourceCriterion }, "amount"),
  buffering: struct({
    maxRequestBodyBytes: integer,
    memRequestBodyBytes: integer,
    maxResponseBodyBytes: integer,
    memResponseBodyBytes: integer,
    retryExpression: text,
  }),
  circuitBreaker: struct(
    {
      expression: text,
      checkPeriod: duration,
      fallbackDuration: duration,
      recoveryDuration: duration,
      responseCode: integer,
    },
    "expression",
  ),
  compress: struct({
    excludedContentTypes: texts,
    includedContentTypes: texts,
    minResponseBodyBytes: integer,
    encodings: listOf(encoding),
    defaultEncoding: encoding,
  }),
  retry: struct(
    {
      attempts: integer,
      timeout: duration,
      initialInterval: duration,
      maxRequestBodyBytes: integer,
      status: listOf(statusRange),
      ...flags("disableRetryOnNetworkError retryNonIdempotentMethod"),
    },
    "attempts",
  ),
  contentType: struct({ autoDetect: boolean }),
  grpcWeb: struct({ allowOrigins: texts }, "allowOrigins"),
  encodedCharacters: struct({
    ...flags("allowEncodedSlash allowEncodedBackSlash allowEncodedNullCharacter allowEncodedSemicolon"),
    ...flags("allowEncodedPercent allowEncodedQuestionMark allowEncodedHash"),
  }),
  passTLSClientCert: struct({
    pem: boolean,
    info: struct({
      ...flags("notAfter notBefore sans serialNumber"),
      subject: struct(flags(`${NAME_PARTS} organizationalUnit`)),
      issuer: struct(flags(NAME_PARTS)),
    }),
  }),
};

/** Traefik refuses a file in which these types have no field. So an empty one is written with a field that changes nothing. */
export const WHEN_EMPTY: Record<string, object> = {
  headers: { isDevelopment: true },
  rateLimit: { average: 0 },
  buffering: { maxRequestBodyBytes: 0 },
  encodedCharacters: { allowEncodedSlash: false },
  passTLSClientCert: { pem: false },
};
