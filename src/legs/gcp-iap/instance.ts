// What Compute Engine says of the instance, for SSH and for messages.
import type { Attempt } from '../../dial/attempt.ts';
import type { FarEnd } from '../../dial/link.ts';
import { printable } from '../../system/printable.ts';
import { type Fields, fieldsOf, stringOrEmpty } from '../cloud/json.ts';
import type { ApiAnswer, GoogleApi } from './api.ts';
import { denied, notFound, unavailable } from './problems.ts';
import { type InstancePlace, pathOf } from './spec.ts';

export interface ComputeInstance extends ApiAnswer {
  /** Whether a switch is on in the instance's metadata, or else the project's. Undefined if those cannot be read. */
  readonly isOn: (key: string) => boolean | undefined;
}

export function itemsOf(list: unknown): Fields[] {
  return Array.isArray(list) ? list.map(fieldsOf) : [];
}

/** Throws if the instance is known not to run. A caller who may tunnel need not be allowed to look it up. */
export async function checkInstance(
  api: GoogleApi,
  place: InstancePlace,
  attempt: Attempt,
): Promise<ApiAnswer> {
  const answer = await api.call('compute', pathOf(place), attempt);
  if (answer.status === 404) throw notFound(place);
  const status = stringOrEmpty(answer.fields?.status);
  if (!status || status === 'RUNNING') return answer;
  throw unavailable(place, `is not running, but ${printable(status)}`, 'Start it.');
}

export async function describeInstance(
  api: GoogleApi,
  place: InstancePlace,
  attempt: Attempt,
): Promise<ComputeInstance> {
  const [instance, project] = await Promise.all([
    checkInstance(api, place, attempt),
    api.call('compute', `projects/${place.project}?fields=commonInstanceMetadata`, attempt),
  ]);
  const items = [instance.fields?.metadata, project.fields?.commonInstanceMetadata].flatMap((one) =>
    itemsOf(fieldsOf(one).items),
  );
  const isOn = (key: string): boolean | undefined => {
    const item = instance.fields && items.find((one) => one.key === key);
    if (item) return /^(true|1|y|yes)$/i.test(stringOrEmpty(item.value).trim());
    return instance.fields && project.fields ? false : undefined;
  };
  return { ...instance, isOn };
}

/** Names the instance for known_hosts, and finds the keys that it has published. */
export async function identifyHost(
  api: GoogleApi,
  place: InstancePlace,
  { fields, isOn }: ComputeInstance,
  attempt: Attempt,
): Promise<Pick<FarEnd, 'naming' | 'hostKeys'>> {
  // Other projects use the same name, and a rebuilt instance keeps it. gcloud goes by the id too.
  const id = stringOrEmpty(fields?.id);
  const found = /^\d+$/.test(id) ? `compute.${id}` : `${place.instance}.${place.zone}.${place.project}`;
  const naming = { placeholder: place.instance, found };
  const isPublishing = isOn('enable-guest-attributes');
  if (isPublishing === false) return { naming };
  const answer = await api.call(
    'compute',
    `${pathOf(place)}/getGuestAttributes?queryPath=hostkeys%2F`,
    attempt,
  );
  const source = `the guest attributes of ${place.instance}`;
  if (!answer.fields && answer.status !== 404) {
    attempt.passed('resolve', `${source} could not be read`);
    if (!isPublishing) return { naming };
    const { problem } = denied(
      `${place.instance} publishes its host keys, and they cannot be read. ${answer.refusal}`,
      'Grant compute.instances.getGuestAttributes on the instance, or set `host_key`.',
    );
    return { naming, hostKeys: { source, lines: [], unreadable: { ...problem, stage: 'host key' } } };
  }
  const lines = itemsOf(fieldsOf(answer.fields?.queryValue).items)
    .filter(({ namespace }) => namespace === 'hostkeys')
    .map(({ key, value }) => `${stringOrEmpty(key)} ${stringOrEmpty(value)}`);
  return { naming, hostKeys: { source, lines } };
}
