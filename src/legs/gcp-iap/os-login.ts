import type { Attempt } from '../../dial/attempt.ts';
import type { FarEnd } from '../../dial/link.ts';
import { invalidSetting } from '../../model/setting.ts';
import { type Fields, fieldsOf, objectIn, stringOrEmpty } from '../cloud/json.ts';
import { type LoginKey, newEd25519Key } from '../cloud/login-key.ts';
import type { ApiAnswer, GoogleApi } from './api.ts';
import { type ComputeInstance, itemsOf } from './instance.ts';
import { denied, refused } from './problems.ts';
import { BLOCK, DEFAULT_UNIVERSE, type InstancePlace, pathOf } from './spec.ts';

/** How long dials share an imported key. A profile holds only 32 KiB, so retries must not each add one. */
const KEY_REUSE_MS = 300_000;
const ROLES =
  "Grant the caller roles/compute.osLogin on the instance, and roles/iam.serviceAccountUser on the instance's service account.";

type OsLoginUser = Pick<FarEnd, 'username' | 'key'>;

/** Lets a key in memory log in to the instance: by importing it into the caller's profile, or with a certificate. */
export class OsLogin {
  readonly #api: GoogleApi;
  readonly #place: InstancePlace;
  readonly #region: string;
  #imported: { readonly login: OsLoginUser; readonly account: string; readonly until: number } | undefined;

  constructor(api: GoogleApi, place: InstancePlace) {
    this.#api = api;
    this.#place = place;
    this.#region = place.zone.replace(/-[^-]+$/, '');
  }

  async login(instance: ComputeInstance, attempt: Attempt): Promise<OsLoginUser> {
    if (instance.isOn('enable-oslogin') === false) {
      const remedy =
        'Set enable-oslogin = "TRUE" in its metadata or in the project\'s, or remove `os_login`.';
      throw invalidSetting([BLOCK, 'os_login'], `OS Login is off for ${pathOf(this.#place)}.`, remedy);
    }
    const account = await this.#findAccount(attempt);
    const user = `users/${encodeURIComponent(account).replace('%40', '@').replace('%3A', ':')}`;
    const needsCertificate =
      instance.isOn('enable-oslogin-certificates') === true ||
      !account.includes('@') ||
      account.startsWith('principal:') ||
      this.#api.spec.universe !== DEFAULT_UNIVERSE;
    if (needsCertificate) return this.#certify(user, instance, attempt);
    if (this.#imported?.account === account && Date.now() < this.#imported.until) return this.#imported.login;

    const [key, until] = [newEd25519Key(), Date.now() + KEY_REUSE_MS];
    const input = {
      key: key.publicKey,
      expirationTimeUsec: `${until + KEY_REUSE_MS + Math.round(attempt.limitMs)}000`,
    };
    const path = `${user}:importSshPublicKey?projectId=${this.#place.project}&regions=${this.#region}`;
    const { loginProfile } = succeeded(await this.#api.call('osLogin', path, attempt, input));
    this.#imported = { login: userInProfile(fieldsOf(loginProfile), key), account, until };
    return this.#imported.login;
  }

  async #certify(user: string, instance: ComputeInstance, attempt: Attempt): Promise<OsLoginUser> {
    const { project } = this.#place;
    const { id, serviceAccounts } = succeeded(instance);
    const key = newEd25519Key();
    const call = (path: string, input?: object): Promise<ApiAnswer> =>
      this.#api.call('osLogin', path, attempt, input);
    const sign = (): Promise<ApiAnswer> =>
      call(`projects/${project}/locations/${this.#region}:signSshPublicKey`, {
        sshPublicKey: key.publicKey,
        computeInstance: pathOf({ ...this.#place, instance: stringOrEmpty(id) }),
        serviceAccount: itemsOf(serviceAccounts)[0]?.email,
      });
    let signed = await sign();
    if (signed.status === 404) {
      // The caller has no POSIX account in this project yet.
      succeeded(await call(`${user}/projects/${project}`, { regions: [this.#region] }));
      signed = await sign();
    }
    const certificate = stringOrEmpty(succeeded(signed).signedSshPublicKey);
    return userInProfile(
      succeeded(await call(`${user}/loginProfile?projectId=${project}`)),
      key,
      certificate,
    );
  }

  async #findAccount(attempt: Attempt): Promise<string> {
    const { spec, credentials, transport } = this.#api;
    const { account, token, origin } = await credentials.get(attempt);
    const named = spec.account ?? account;
    if (named) return named;
    const url = new URL(`https://oauth2.${spec.universe}/tokeninfo`);
    const answer = await transport.request(
      { url, method: 'POST', headers: { authorization: `Bearer ${token}` } },
      attempt,
    );
    const email = stringOrEmpty(objectIn(answer.body).email);
    if (email) return email;
    const cause = `OS Login needs the caller's address, and the credentials from ${origin} do not name it.`;
    throw invalidSetting([BLOCK, 'account'], cause, 'Set `account`, or impersonate a service account.');
  }
}

function succeeded({ status, fields, refusal }: ApiAnswer): Fields {
  if (fields) return fields;
  throw status === 403
    ? denied(refusal, `${ROLES} Check that the OS Login API is enabled, and \`account\` if it is set.`)
    : refused(refusal, status);
}

function userInProfile(profile: Fields, { text }: LoginKey, certificate?: string): OsLoginUser {
  const accounts = itemsOf(profile.posixAccounts);
  const username = stringOrEmpty((accounts.find(({ primary }) => primary) ?? accounts[0])?.username);
  if (!username)
    throw denied(
      'OS Login has no POSIX account for the caller.',
      `${ROLES} A caller from another organization also needs roles/compute.osLoginExternalUser.`,
    );
  return { username, key: { text, certificate, remedy: ROLES } };
}
