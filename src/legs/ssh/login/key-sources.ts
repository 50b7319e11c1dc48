import type { Attempt } from '../../../dial/attempt.ts';
import { LIMITS } from '../../../model/limits.ts';
import { JumphostError } from '../../../model/problem.ts';
import { loadTextFile, UnreadableFile } from '../../../system/text-file.ts';
import { certificateOf } from '../keys/certificate.ts';
import { findPublicKey, KeyError } from '../keys/key-text.ts';
import type { StoredKey } from '../keys/private-key.ts';
import type { PublicKey } from '../keys/public-key.ts';
import { type KeySource, type SettingOrigin, settingOf, type SshSpec } from '../spec.ts';
import type { Keyring } from './keyring.ts';

/** A key from the settings or a file, as it stands at this dial. */
export interface OwnKey {
  readonly label: string;
  readonly origin: SettingOrigin;
  readonly text: string;
  readonly stored: StoredKey;
  /** Unknown for an encrypted PEM key with no .pub file beside it. */
  readonly publicKey: PublicKey | undefined;
  /** The file does not exist. As with ssh, the .pub file that is left names a key that an agent may hold. */
  readonly isMissing?: boolean;
}

export interface OwnCertificate {
  readonly label: string;
  readonly origin: SettingOrigin;
  readonly publicKey: PublicKey;
}

/** Hears of a source that cannot be used, and that the user did not ask for in so many words. */
export type Skip = (label: string, reason: string) => void;

/** What loading a hop's keys and certificates needs. */
export interface Loading {
  readonly hop: SshSpec;
  readonly keyring: Keyring;
  readonly attempt: Attempt;
  readonly skip: Skip;
}

const PRIVATE_KEY_REMEDY = 'Give an RSA, ECDSA or Ed25519 private key, in OpenSSH or PEM format.';

export async function loadKey(
  source: KeySource,
  { hop, keyring, attempt, skip }: Loading,
): Promise<OwnKey | undefined> {
  const { origin } = source;
  const label = 'path' in source ? source.path : 'private_key';
  const publicKeyBeside = async (): Promise<PublicKey | undefined> =>
    'path' in source ? readPublicFile(`${source.path}.pub`, attempt) : undefined;
  try {
    const text = await readKeyText(source, attempt);
    let stored = keyring.read(text);
    if ('text' in source && stored.state === 'public') throw new KeyError('not-a-key', 'it is a public key');
    const { passphrase } = hop.login;
    if (stored.state === 'encrypted' && origin === 'configured' && passphrase !== undefined) {
      stored = { state: 'open', ...(await keyring.unlock(text, passphrase, label, attempt)) };
    }
    return { label, origin, text, stored, publicKey: stored.publicKey ?? (await publicKeyBeside()) };
  } catch (error) {
    if (!(error instanceof KeyError || error instanceof UnreadableFile)) throw error;
    const publicKey = isAbsent(error) ? await publicKeyBeside() : undefined;
    if (publicKey)
      return { label, origin, text: '', stored: { state: 'public', publicKey }, publicKey, isMissing: true };
    if (origin === 'configured') throw unusableKey(source, hop, error);
    if (origin !== 'default' || !isAbsent(error)) skip(label, error.message);
    return undefined;
  }
}

async function readKeyText(
  source: { readonly text: string } | { readonly path: string },
  attempt: Attempt,
): Promise<string> {
  if ('text' in source) return source.text;
  const remedy = 'Check the drive that holds the file, or raise connect_timeout.';
  return attempt.workHere(`reading ${source.path}`, remedy, () =>
    loadTextFile(source.path, LIMITS.keyFileBytes),
  );
}

async function readPublicFile(path: string, attempt: Attempt): Promise<PublicKey | undefined> {
  try {
    return findPublicKey(await readKeyText({ path }, attempt));
  } catch (error) {
    if (error instanceof UnreadableFile) return undefined;
    throw error;
  }
}

function isAbsent(error: unknown): boolean {
  return error instanceof UnreadableFile && error.absent;
}

function unusableKey(source: KeySource, hop: SshSpec, error: KeyError | UnreadableFile): JumphostError {
  const fail = (setting: string, cause: string, remedy: string): JumphostError =>
    new JumphostError({
      code: 'unusable-key',
      stage: 'login',
      cause,
      remedy,
      bastionSetting: settingOf(hop, setting),
    });
  const setting = 'path' in source ? 'private_key_file' : 'private_key';
  if ('path' in source && source.path.includes('PRIVATE KEY')) {
    return fail(
      setting,
      'private_key_file holds the text of a key, and not a path.',
      'Put it in private_key.',
    );
  }
  const cause = `${'path' in source ? source.path : setting} cannot be used: ${error.message}.`;
  if (error instanceof UnreadableFile)
    return fail(setting, cause, 'Name a private key that this user can read.');
  if (error.kind === 'wrong-passphrase')
    return fail('passphrase', cause, 'Correct passphrase or JUMPHOST_PASSPHRASE.');
  if ('text' in source && error.message.includes('BEGIN ...') && /^[^\n]{1,300}$/.test(source.text.trim())) {
    const remedy = "If it is a path, put it in private_key_file, or use file() to give the key's text.";
    return fail(setting, 'private_key is one short line, such as a path, and not the text of a key.', remedy);
  }
  return fail(setting, cause, PRIVATE_KEY_REMEDY);
}

/** Those that the settings name, and then each key file's `-cert.pub`. */
export async function loadCertificates(loading: Loading): Promise<OwnCertificate[]> {
  const { keys, certificates } = loading.hop.login;
  const beside = keys.flatMap((key): KeySource[] =>
    'path' in key ? [{ origin: 'default', path: `${key.path.replace(/\.pub$/, '')}-cert.pub` }] : [],
  );
  const loaded: OwnCertificate[] = [];
  for (const source of [...certificates, ...beside]) {
    const certificate = await loadCertificate(source, loading);
    if (certificate) loaded.push(certificate);
  }
  return loaded;
}

async function loadCertificate(
  source: KeySource,
  { hop, attempt, skip }: Loading,
): Promise<OwnCertificate | undefined> {
  const { origin } = source;
  const label = 'path' in source ? source.path : 'certificate';
  try {
    const publicKey = findPublicKey(await readKeyText(source, attempt));
    const use = publicKey && certificateOf(publicKey)?.use;
    if (publicKey && use === 'user') return { label, origin, publicKey };
    throw new KeyError('not-a-key', use ? 'it is a host certificate' : 'it is not an OpenSSH certificate');
  } catch (error) {
    if (!(error instanceof KeyError || error instanceof UnreadableFile)) throw error;
    if (origin === 'configured') {
      throw new JumphostError({
        code: 'unusable-key',
        stage: 'login',
        cause: `${label} cannot be used: ${error.message}.`,
        remedy: 'Give the text of the -cert.pub file in certificate, or its path in certificate_file.',
        bastionSetting: settingOf(hop, 'path' in source ? 'certificate_file' : 'certificate'),
      });
    }
    if (origin !== 'default' || !isAbsent(error)) skip(label, error.message);
    return undefined;
  }
}
