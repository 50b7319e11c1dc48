import type { Problem } from '../../model/problem.ts';
import { type Attributes, type Draft, UNKNOWN } from '../../model/schema.ts';
import { invalidSetting } from '../../model/setting.ts';
import { matching, matchingEach } from '../cloud/attributes.ts';
import { BLOCK } from './spec.ts';

const TEXT = { type: 'string', presence: 'optional' } as const;
const ADDRESS = /^[\w.+-]+@[\w.-]+$|^\d+$/;
/** A name, an id or a self link, as hashicorp/google gives them. */
const INSTANCE =
  /^(?:(?:https:\/\/\S+\/)?projects\/([\w.:-]+)\/zones\/([\w-]+)\/instances\/)?([a-z][a-z\d-]*)$/;

export const IAP_ATTRIBUTES = {
  project: {
    ...TEXT,
    check: matching(/^[a-z\d][a-z\d.:-]*$/, 'Give the id of a project, such as "my-project".'),
    description: 'Default: `GOOGLE_PROJECT`, and the other variables of hashicorp/google.',
  },
  zone: {
    ...TEXT,
    check: matching(/^[a-z][a-z\d-]*\d-[a-z\d]+$/, 'Give a zone, such as "europe-west1-b".'),
    description: "The instance's zone. Default: `GOOGLE_ZONE`, and the other variables of hashicorp/google.",
  },
  instance: {
    ...TEXT,
    check: matching(INSTANCE, "Give the instance's name, or its `id` or `self_link`."),
    description: "The instance's name. Its `id` or `self_link` also gives the project and the zone.",
  },
  interface: {
    ...TEXT,
    check: matching(/^nic[\d.]+$/, 'Give the name of a network interface, such as "nic1".'),
    description: "The instance's network interface. Default `nic0`.",
  },
  dest_group: {
    ...TEXT,
    check: matching(/^[a-z][a-z\d-]*$/, "Give the group's name alone."),
    description: 'A destination group, whose hosts are reached in place of an instance.',
  },
  region: {
    ...TEXT,
    check: matching(/^[a-z][a-z\d-]*\d$/, 'Give a region, such as "europe-west1".'),
    description: "The group's region. Default: `GOOGLE_REGION`, and the other variables of hashicorp/google.",
  },
  network: {
    ...TEXT,
    check: matching(/^[a-z][a-z\d-]*$/, "Give the network's name alone."),
    description: "The VPC network of the group's hosts.",
  },
  credentials: {
    ...TEXT,
    sensitive: true,
    description:
      'The path or the text of a credentials file. Default: `GOOGLE_CREDENTIALS`, then application default credentials.',
  },
  access_token: {
    ...TEXT,
    sensitive: true,
    description: 'An OAuth 2.0 token, which cannot be renewed. Default: `GOOGLE_OAUTH_ACCESS_TOKEN`.',
  },
  impersonate_service_account: {
    ...TEXT,
    check: matching(ADDRESS, "Give the service account's email address."),
    description: 'A service account to act as. Default: `GOOGLE_IMPERSONATE_SERVICE_ACCOUNT`.',
  },
  impersonate_service_account_delegates: {
    type: 'list of string',
    presence: 'optional',
    check: matchingEach(/^[\w.+@/-]+$/, 'Give the email addresses of service accounts.'),
    description: 'The chain of service accounts that leads to that one.',
  },
  universe_domain: {
    ...TEXT,
    check: matching(/^[a-z\d-]+(\.[a-z\d-]+)+$/, 'Give a domain, such as "googleapis.com".'),
    description: "The domain of Google's APIs. Default `googleapis.com`.",
  },
  request_reason: {
    ...TEXT,
    check: matching(/^[ -~]+$/, 'Give one line of ASCII.'),
    description: 'The reason for each request, for the audit log. Default: `CLOUDSDK_CORE_REQUEST_REASON`.',
  },
  os_login: {
    type: 'bool',
    presence: 'optional',
    description: 'Make an SSH key in memory, and log in with OS Login, which also picks the user.',
  },
  account: {
    ...TEXT,
    check: matching(/^\S+@\S+$|^principal:\/\/\S+$/, 'Give an email address, or "principal://…".'),
    description: "The caller's address for `os_login`, where the credentials do not name it.",
  },
  relay_url: {
    ...TEXT,
    check: matching(
      /^wss:\/\/([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(\/[\w./-]*)?$/,
      'Give a URL such as "wss://host/v4".',
    ),
    description: 'In place of `wss://tunnel.cloudproxy.app/v4`.',
  },
} as const satisfies Attributes;

type IapDraft = Partial<Draft<typeof IAP_ATTRIBUTES>>;

export function splitInstance(text: string): Partial<Record<'project' | 'zone' | 'instance', string>> {
  const [, project, zone, instance] = INSTANCE.exec(text) ?? [];
  return { project, zone, instance };
}

export function validateIap(draft: IapDraft): Problem[] {
  // An unknown value may yet turn out null, so it neither satisfies nor breaks a rule.
  const isSet = (name: keyof IapDraft): boolean => Boolean(draft[name]) && draft[name] !== UNKNOWN;
  const fault = (name: keyof IapDraft, cause: string, remedy: string): Problem[] => [
    invalidSetting([BLOCK, name], cause, remedy).problem,
  ];
  if (!draft.instance && !draft.dest_group) {
    return fault('instance', `${BLOCK} names no machine.`, 'Set `instance`, or `dest_group` and `network`.');
  }
  const rivals = [
    ['dest_group', 'instance'],
    ['dest_group', 'interface'],
    ['dest_group', 'os_login'],
    ['instance', 'network'],
    ['credentials', 'access_token'],
  ] as const;
  const [one, other] = rivals.find((pair) => pair.every(isSet)) ?? [];
  if (other) return fault(other, `Both \`${one}\` and \`${other}\` are set.`, 'Keep one of them.');
  if (isSet('dest_group') && !draft.network) {
    return fault('network', 'The destination group has no `network`.', 'Name the VPC network of its hosts.');
  }
  const inId = splitInstance(typeof draft.instance === 'string' ? draft.instance : '');
  const differing = (['project', 'zone'] as const).find(
    (name) => inId[name] && isSet(name) && inId[name] !== draft[name],
  );
  return differing
    ? fault(differing, `\`instance\` names another ${differing}.`, `Remove \`${differing}\`.`)
    : [];
}
