// Chains of certificates, good and bad, and the places from which trust in them may come.
import { generateKeyPairSync } from 'node:crypto';
import {
  authority,
  type Certificate,
  certificate,
  type CertificateOptions,
  critical,
  der,
  dns,
  extension,
  ip,
  issuerKeyId,
  keyId,
  keyUsage,
  names,
  neverFor,
  NO_AUTHORITY,
  onlyFor,
  purposes,
} from './certificates.ts';
import type { Case, World } from './world.ts';

const NAME = 'api.cluster.test';
const NAMED = names(dns(NAME));
const [SERVER, CLIENT, ANY] = ['1.3.6.1.5.5.7.3.1', '1.3.6.1.5.5.7.3.2', '2.5.29.37.0'];
const GATED = '1.3.6.1.4.1.311.10.3.3';
const [SIGNS, AGREES, SIGNS_CERTIFICATES] = [0x80, 0x08, 0x04];
const [EXPIRED, EARLY] = [{ days: [-9, -2] }, { days: [2, 9] }] as const;
const NETSCAPE_TYPE = '2.16.840.1.113730.1.1';
const UNKNOWN_CRITICAL = critical('1.3.6.1.4.1.99999.1', der(5));
const PURPOSE = /nsCertType/;
const UNTRUSTED = /has a certificate that is not trusted: \w/;

type Level = 'root' | 'middle' | 'leaf';
type Chain = Record<Level, Certificate>;

/** How a chain of root, middle and leaf differs from a good one. */
interface Variation extends Partial<Record<Level, CertificateOptions>>, Pick<Case, 'stopsWith'> {
  readonly serverName?: string;
}

const has = (...extensions: Buffer[]): CertificateOptions => ({ extensions });
const rsa = (modulusLength: number): CertificateOptions => ({
  keys: generateKeyPairSync('rsa', { modulusLength }),
});
const curve = (namedCurve: string): CertificateOptions => ({
  keys: generateKeyPairSync('ec', { namedCurve }),
});

function variations(): Record<string, Variation> {
  const ofAuthorities: Record<string, CertificateOptions> = {
    expired: EXPIRED,
    'not yet valid': EARLY,
    'signed with SHA-1': { hash: 'sha1' },
    'of version 1': has(),
    'that is no authority': has(NO_AUTHORITY),
    'with only a key usage': has(keyUsage(SIGNS_CERTIFICATES)),
    'with only a Netscape type': has(extension(NETSCAPE_TYPE, der(3, [0, 4]))),
    'that may not sign certificates': has(authority(), keyUsage(SIGNS)),
    'with no authority below it': has(authority(0)),
    'for clients': has(authority(), purposes(CLIENT)),
    'for gated cryptography': has(authority(), purposes(GATED)),
    'for this domain': has(authority(), onlyFor(dns('cluster.test'))),
    'for another domain': has(authority(), onlyFor(dns('other.test'))),
    'barred from this domain': has(authority(), neverFor(dns('cluster.test'))),
    'with an unknown critical extension': has(authority(), UNKNOWN_CRITICAL),
    'with RSA of 1024 bits': rsa(1024),
    'with RSA of 512 bits': rsa(512),
    'on a curve that Go lacks': curve('secp256k1'),
  };
  const named = (...all: Buffer[]): Variation => ({ leaf: has(names(...all)) });
  return {
    good: {},
    ...Object.fromEntries(
      Object.entries(ofAuthorities).flatMap(([what, options]) =>
        ['root', 'middle'].map((level) => [`a ${level} ${what}`, { [level]: options }] as const),
      ),
    ),
    'an expired leaf': { leaf: EXPIRED },
    'a leaf that is not yet valid': { leaf: EARLY },
    'a leaf signed with SHA-1': { leaf: { hash: 'sha1' } },
    'a leaf with RSA of 1024 bits': { leaf: rsa(1024) },
    'a leaf on P-384': { leaf: curve('P-384') },
    'a leaf that is an authority': { leaf: has(NAMED, authority()) },
    'a leaf with an unknown critical extension': { leaf: has(NAMED, UNKNOWN_CRITICAL) },
    'a leaf for servers': { leaf: has(NAMED, purposes(SERVER, CLIENT), keyUsage(SIGNS | AGREES)) },
    'a leaf for clients': { leaf: has(NAMED, purposes(CLIENT)) },
    'a leaf for gated cryptography': { leaf: has(NAMED, purposes(GATED)) },
    'a leaf for any purpose': { leaf: has(NAMED, purposes(ANY)), stopsWith: PURPOSE },
    'a stray nsCertType': {
      leaf: has(NAMED, extension(NETSCAPE_TYPE, der(3, [7, 128]))),
      stopsWith: PURPOSE,
    },
    'only a common name': { leaf: has(NO_AUTHORITY) },
    'a common name beside an address': named(ip('127.0.0.1')),
    'another name': named(dns('other.test')),
    'a name in capitals': named(dns(NAME.toUpperCase())),
    'a name with a dot at its end': named(dns(`${NAME}.`)),
    'asked for with a dot at its end': { serverName: `${NAME}.` },
    'asked for by its domain': { serverName: '.cluster.test' },
    'a wildcard': named(dns('*.cluster.test')),
    'a wildcard for two labels': { ...named(dns('*.cluster.test')), serverName: `a.${NAME}` },
    'a wildcard for no label': { ...named(dns('*.cluster.test')), serverName: 'cluster.test' },
    'a partial wildcard': named(dns('a*.cluster.test')),
    'an inner wildcard': named(dns('api.*.test')),
    'an address': { ...named(ip('10.0.0.1')), serverName: '10.0.0.1' },
    'another address': { ...named(ip('10.0.0.2')), serverName: '10.0.0.1' },
    'an address written as a name': { ...named(dns('10.0.0.1')), serverName: '10.0.0.1' },
    'an IPv6 address': { ...named(ip('fd00::1')), serverName: 'FD00:0::1' },
    'another IPv6 address': { ...named(ip('fd00::2')), serverName: 'fd00::1' },
  };
}

function chainOf({ root, middle, leaf }: Variation): Chain {
  const top = certificate('root', { ...has(authority()), ...root });
  const issuer = certificate('middle', { issuer: top, ...has(authority()), ...middle });
  return { root: top, middle: issuer, leaf: certificate(NAME, { issuer, ...has(NAMED), ...leaf }) };
}

function caseOf(name: string, cluster: object, more: Partial<Case> = {}): Case {
  const config = JSON.stringify({
    'current-context': 'c',
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
    clusters: [{ name: 'c', cluster }],
    users: [{ name: 'u', user: { token: 'token' } }],
  });
  return { name, kubeconfigs: ['config'], isOfTrust: true, ...more, files: { config, ...more.files } };
}

const trusting = (pem: string): object => ({ 'certificate-authority-data': btoa(pem) });
const at = (port: number, name = NAME): object => ({
  server: `https://127.0.0.1:${port}`,
  'tls-server-name': name,
});

/** Each variation, with each of its three certificates as the only one in the pool. */
export async function chainCases(world: World): Promise<Case[]> {
  const cases: Case[] = [];
  for (const [what, variation] of Object.entries(variations())) {
    const chain = chainOf(variation);
    const port = await world.startApiServer(what, [chain.leaf, chain.middle]);
    for (const [level, { pem }] of Object.entries(chain)) {
      const cluster = { ...at(port, variation.serverName), ...trusting(pem) };
      // Go asks nothing about who issued a certificate that is in the pool. OpenSSL checks all that was sent.
      const isFlawAbove = level === 'leaf' && (variation.middle ?? variation.leaf?.hash) !== undefined;
      const isOldAnchor = level === 'middle' && variation.middle?.extensions?.length === 0;
      const stopsWith = isFlawAbove || isOldAnchor ? UNTRUSTED : variation.stopsWith;
      cases.push(caseOf(`${what}, trusting the ${level}`, cluster, { stopsWith }));
    }
  }
  return cases;
}

/** A good chain, and pools that are written oddly or come from elsewhere. */
export async function poolCases(world: World): Promise<Case[]> {
  const { root, middle, leaf } = chainOf({});
  const twin = chainOf({});
  const start = (...chain: Certificate[]): Promise<number> => world.startApiServer('server', chain);
  const good = at(await start(leaf, middle));
  const alone = certificate(NAME, has(NAMED, NO_AUTHORITY, keyUsage(SIGNS)));
  const forged = certificate(NAME, { issuer: leaf, ...has(NAMED) });
  const sixth = certificate('six', { issuer: root, ...has(names(ip('::1'))) });
  const [retired, renewed] = ['old', 'new'].map((id) =>
    chainOf({ root: has(authority(), keyId(id)), middle: has(authority(), issuerKeyId(id)) }),
  ) as [Chain, Chain];
  const pools = {
    'namesakes with other keys': twin.root.pem + twin.middle.pem + twin.leaf.pem,
    'a damaged certificate first': twin.root.pem.replace(/\n.{8}/, '\nAAAAAAAA') + root.pem,
    'a key and comments': `# Ours\n${root.key}subject=root\n${root.pem}The end`,
    CRLF: root.pem.replaceAll('\n', '\r\n'),
    'one long line': root.pem.replace(/(?<!-)\n(?!-)/g, ''),
    "OpenSSL's own label": twin.root.pem + root.pem.replaceAll('CERTIFICATE', 'TRUSTED CERTIFICATE'),
    'a certificate that is commented out': twin.root.pem + root.pem.replace(/^-/gm, '# -'),
  };
  const files = { 'ours.pem': root.pem, 'ours/any-name': root.pem, 'other.pem': twin.root.pem, 'none/x': '' };
  const environments: Record<string, string>[] = [
    {},
    { SSL_CERT_FILE: 'ours.pem' },
    { SSL_CERT_FILE: 'other.pem' },
    { SSL_CERT_DIR: 'ours' },
    { SSL_CERT_DIR: 'absent:none:ours' },
    { SSL_CERT_FILE: 'absent', SSL_CERT_DIR: 'ours' },
    { SSL_CERT_FILE: 'ours.pem', SSL_CERT_DIR: 'none' },
    { SSL_CERT_FILE: 'other.pem', SSL_CERT_DIR: 'none' },
    { NODE_EXTRA_CA_CERTS: 'ours.pem' },
  ];
  const env = { SSL_CERT_FILE: 'ours.pem' };
  return [
    ...Object.entries(pools).map(([what, pem]) =>
      caseOf(`a pool with ${what}`, { ...good, ...trusting(pem) }),
    ),
    ...environments.map((one) => caseOf(`no pool, and ${JSON.stringify(one)}`, good, { files, env: one })),
    caseOf('a pool beside SSL_CERT_FILE', { ...good, ...trusting(twin.root.pem) }, { files, env }),
    caseOf('a renewed authority after the old one', {
      ...at(await start(renewed.leaf, renewed.middle)),
      ...trusting(retired.root.pem + renewed.root.pem),
    }),
    caseOf(
      'the same with no key identifiers',
      { ...good, ...trusting(twin.root.pem + root.pem) },
      { stopsWith: /signature failure/ },
    ),
    caseOf('no middle is sent', { ...at(await start(leaf)), ...trusting(root.pem) }),
    caseOf('the root is sent too', { ...at(await start(leaf, middle, root)), ...trusting(twin.root.pem) }),
    caseOf('a chain out of order', { ...at(await start(leaf, root, middle)), ...trusting(root.pem) }),
    caseOf('a pinned leaf that signs itself', { ...at(await start(alone)), ...trusting(alone.pem) }),
    caseOf('a pinned leaf signs another', { ...at(await start(forged, leaf)), ...trusting(leaf.pem) }),
    caseOf('a server at an IPv6 address', {
      server: `https://[::1]:${await world.startApiServer('six', [sixth], '::1')}`,
      ...trusting(root.pem),
    }),
    ...(await proxyCases(world)),
  ];
}

async function proxyCases(world: World): Promise<Case[]> {
  const other = certificate('other authority', has(authority()));
  const server = `https://127.0.0.1:${await world.startApiServer('server', [world.serving])}`;
  const proxies = {
    "the cluster's authority": world.serving,
    "the cluster's authority and only its address": certificate('proxy', {
      issuer: world.authority,
      ...has(names(ip('127.0.0.1'))),
    }),
    'the authority in SSL_CERT_FILE': certificate('proxy', { issuer: other, ...has(names(ip('127.0.0.1'))) }),
  };
  const clusters = {
    'a pool': trusting(world.authority.pem),
    'a pool and a name': { ...trusting(world.authority.pem), 'tls-server-name': 'api.test' },
    'no check': { 'insecure-skip-tls-verify': true },
  };
  const more = { files: { 'other.pem': other.pem }, env: { SSL_CERT_FILE: 'other.pem' } };
  const cases: Case[] = [];
  for (const [under, own] of Object.entries(proxies)) {
    const url = `https://127.0.0.1:${await world.startProxy(under, [own])}`;
    for (const [what, cluster] of Object.entries(clusters)) {
      cases.push(
        caseOf(`a proxy with ${under}, and ${what}`, { server, 'proxy-url': url, ...cluster }, more),
      );
    }
  }
  return cases;
}
