import type { Problem } from '../../../model/problem.ts';
import type { SshSpec } from '../spec.ts';
import { LEAST_RSA_BITS, lookupName, settingOf } from '../spec.ts';
import { describeKey, fingerprintOf, formatPublicKey, type PublicKey } from '../keys/public-key.ts';
import type { Anchor } from './anchor.ts';

const stage = 'host key';
const NOTHING_SENT = 'No credential was sent.';

const pinLine = (key: PublicKey): string => `  host_key = "${formatPublicKey(key)}"`;

function settingAtFault(hop: SshSpec): Pick<Problem, 'bastionSetting'> {
  return { bastionSetting: settingOf(hop, hop.trust.pinned === undefined ? 'hostname' : 'host_key') };
}

function listAnchors(anchors: readonly Anchor[]): string {
  const describe = ({ type, fingerprint, place }: Anchor): string =>
    `  ${type === undefined ? '' : `${type} `}${fingerprint} (${place})`;
  return anchors.slice(0, 10).map(describe).join('\n');
}

function whereToPin({ setting }: SshSpec): string {
  return setting ? 'add this beside its hostname' : 'add it to known_hosts, or list the hop in via with';
}

export function accepted(
  hop: SshSpec,
  key: PublicKey,
  { notRecorded, isInState }: { readonly notRecorded: string | undefined; readonly isInState?: boolean },
): Problem {
  let record =
    notRecorded === undefined
      ? `It is now recorded in ${hop.trust.ownFile ?? ''}, and another key will be refused.`
      : `It is remembered for this run only, because ${notRecorded}.`;
  if (isInState)
    record = 'The apply writes it into the state, and from then on every machine refuses another key.';
  const notes = hop.configNotes.flatMap((note) => (note.stage === stage ? `\n\n${note.text}` : [])).join('');
  return {
    code: 'host-key-accepted',
    stage,
    cause: `${lookupName(hop)} was not known, so its key was trusted on first sight:\n\n  ${describeKey(key)}\n\n${record}${notes}`,
    remedy: `Check the fingerprint. To pin the key on every machine, ${whereToPin(hop)}:\n\n${pinLine(key)}`,
    ...settingAtFault(hop),
  };
}

function refusedAsNew(hop: SshSpec, key: PublicKey, why: string, otherWay = ''): Problem {
  const oldWay = hop.setting
    ? 'host_key_policy = "accept-new"'
    : '"StrictHostKeyChecking accept-new" in ssh_config';
  return {
    code: 'host-key-unknown',
    stage,
    cause: `${lookupName(hop)} is not known. It presented this key:\n\n  ${describeKey(key)}\n\n${why}`,
    remedy:
      `If that is the host's fingerprint, ${whereToPin(hop)}:\n\n${pinLine(key)}\n\n` +
      `${otherWay}To trust any host that is not known, set ${oldWay}.`,
    ...settingAtFault(hop),
  };
}

/** `reason` completes "..., and". */
export function unrememberable(hop: SshSpec, key: PublicKey, reason: string): Problem {
  const why = `The next run could not check it: only a resource keeps a key in the state, and ${reason}.`;
  return refusedAsNew(hop, key, why, 'Or use the resource form of the tunnel. ');
}

export function wantsSecret(hop: SshSpec, key: PublicKey): Problem {
  const why = 'It would get a password or an answer, which an impostor could use. None was sent.';
  return refusedAsNew(
    hop,
    key,
    why,
    'Or confirm the key once in a terminal, with `ssh`, `jumphost check` or Terraform itself. ',
  );
}

export function notAsRemembered(hop: SshSpec, key: PublicKey, expected: readonly Anchor[]): Problem {
  return {
    ...changed(hop, key, expected),
    remedy:
      `If the host's own console shows the presented fingerprint, ${whereToPin(hop)}:\n\n${pinLine(key)}\n\n` +
      'After one apply the state has the new key, and the line can go.',
  };
}

export function unknown(hop: SshSpec, key: PublicKey, anchors: readonly Anchor[]): Problem {
  const name = lookupName(hop);
  const files = hop.trust.knownHostsFiles.map(({ path }) => path).join(', ');
  const authorities = anchors.filter(({ role }) => role === 'authority');
  let why = `The policy is strict, and no known_hosts file has a key for it${files && ` (${files})`}.`;
  if (hop.trust.knownHostsCommand) why += ` Nor did ${hop.trust.knownHostsCommand.command.label} give one.`;
  if (hop.trust.pinned !== undefined) why = `No line of host_key applies to ${name}.`;
  if (authorities.length > 0)
    why = `It has no certificate from a trusted authority:\n\n${listAnchors(authorities)}`;
  const seen = anchors.find(
    ({ firstSight, fingerprint }) => firstSight && fingerprint === fingerprintOf(key),
  );
  if (seen) why += `\n\nThe key was once trusted on first sight (${seen.place}), which is not enough here.`;
  return {
    code: 'host-key-unknown',
    stage,
    cause: `${name} presented this key:\n\n  ${describeKey(key)}\n\n${why}\n\n${NOTHING_SENT}`,
    remedy: `If that is the host's fingerprint, add the key to known_hosts or pin it:\n\n${pinLine(key)}`,
    ...settingAtFault(hop),
  };
}

export function changed(hop: SshSpec, key: PublicKey, expected: readonly Anchor[]): Problem {
  const name = lookupName(hop);
  const files = new Set(expected.flatMap(({ file }) => file ?? []));
  const commands = [...files].map((file) => `  ssh-keygen -R "${name}" -f "${file}"`).join('\n');
  const mend =
    hop.trust.pinned === undefined && commands
      ? `forget the old key:\n\n${commands}\n\nOr pin the new one:`
      : 'pin its new key:';
  const otherTypes = expected.every(({ type }) => type !== undefined && type !== key.type)
    ? 'No key of the presented type is known, and the host and the provider agreed on no type that is. '
    : '';
  return {
    code: 'host-key-changed',
    stage,
    cause:
      `${name} presented this key:\n\n  ${describeKey(key)}\n\nExpected:\n\n${listAnchors(expected)}\n\n` +
      `${otherTypes}Either the host was rebuilt, or someone is intercepting the connection. ${NOTHING_SENT}`,
    remedy: `If the host's own console shows the presented fingerprint, ${mend}\n\n${pinLine(key)}`,
    ...settingAtFault(hop),
  };
}

export function swapped(first: PublicKey, second: PublicKey): Problem {
  return {
    code: 'host-key-changed',
    stage,
    cause: `The host began the connection with ${describeKey(first)}, and renewed it with ${describeKey(second)}.`,
    remedy: 'An honest server does not do that. Find out what answers at this address.',
  };
}

/** Undefined unless `anchors` know the address, and not with this key. */
export function addressChanged(
  hop: SshSpec,
  address: string,
  key: PublicKey,
  anchors: readonly Anchor[],
): Problem | undefined {
  const expected = anchors.filter(({ role }) => role === 'host');
  if (expected.length === 0 || expected.some(({ fingerprint }) => fingerprint === fingerprintOf(key)))
    return undefined;
  return {
    code: 'host-key-changed',
    stage,
    cause:
      `${lookupName(hop)} presented this key:

  ${describeKey(key)}

CheckHostIP is on, and its address, ` +
      `${address}, is known with another:

${listAnchors(expected)}

${NOTHING_SENT}`,
    remedy:
      'If the address has passed to this host, remove that line. If not, find out why the name leads there.',
    ...settingAtFault(hop),
  };
}

export function revoked(hop: SshSpec, key: PublicKey, what: string, place: string): Problem {
  return {
    code: 'host-key-revoked',
    stage,
    cause: `${lookupName(hop)} presented ${describeKey(key)}. ${what} is revoked in ${place}. ${NOTHING_SENT}`,
    remedy: 'Give the host a new key. A revoked key may be in the hands of someone else.',
    ...settingAtFault(hop),
  };
}

export function tooSmall(hop: SshSpec, key: PublicKey, bits: number): Problem {
  const rule =
    hop.requiredRsaBits > LEAST_RSA_BITS ? 'RequiredRSASize asks for' : 'the least that is accepted is';
  return {
    code: 'host-key-too-small',
    stage,
    cause: `${lookupName(hop)} presented ${describeKey(key)}. It has ${bits} bits, and ${rule} ${hop.requiredRsaBits}. ${NOTHING_SENT}`,
    remedy: 'Give the host an Ed25519 key, or a larger RSA key.',
    ...settingAtFault(hop),
  };
}

export function badCertificate(hop: SshSpec, flaw: string, authority?: Anchor): Problem {
  const place = authority ? ` Its authority is in ${authority.place}.` : '';
  return {
    code: 'host-certificate',
    stage,
    cause: `The certificate of ${lookupName(hop)} ${flaw}.${place} ${NOTHING_SENT}`,
    remedy:
      'Have the host key signed again, for the name that is used here (hostname, HostName or HostKeyAlias), ' +
      "and check this machine's clock.",
    ...settingAtFault(hop),
  };
}

export function uncertified(hop: SshSpec, signer: PublicKey): Problem {
  const flaw =
    `is signed by ${describeKey(signer)}, which is not a trusted authority for it, ` +
    'and HostKeyAlgorithms does not allow the key without its certificate';
  return {
    ...badCertificate(hop, flaw),
    remedy: 'If that is your authority, add its @cert-authority line to known_hosts.',
  };
}

export function malformed(): Problem {
  return {
    code: 'handshake',
    stage,
    cause: 'The server sent a damaged host key.',
    remedy: 'Check the HostKey and HostCertificate files of its sshd.',
  };
}
