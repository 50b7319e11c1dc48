// What a state holds of the login settings.
import { UNKNOWN } from '../../../src/model/schema.ts';
import { decodePrivateData } from '../../../src/provider/resume/private-data.ts';
import { recordOf, settingsFromRecord } from '../../../src/provider/resume/record.ts';
import { LEG_BLOCKS } from '../../../src/settings/leg-blocks.ts';
import { INSTANCE } from '../../support/aws.ts';

const role_arn = 'arn:aws:iam::111122223333:role/deploy';

test('the record of version 0.2.0, with its one role, is the record of today', () => {
  const { record } = decodePrivateData(
    `{"record":{"version":1,"settings":{"aws_ssm":{"assume_role":{"role_arn":"${role_arn}"},` +
      `"instance_id":"${INSTANCE}"}},"omitted":["aws_ssm.assume_role.external_id"],"way":"5d9f"}}`,
  );
  const aws_ssm = { instance_id: INSTANCE, assume_role: [{ role_arn, external_id: 'SECRET' }] };

  expect(record).toEqual(recordOf({ aws_ssm }));
  expect(settingsFromRecord(record, { aws_ssm: { ...aws_ssm, instance_id: UNKNOWN } })).toEqual({ aws_ssm });
});

test.each(['aws_ssm', 'aws_instance_connect'])('%s records each setting that is no secret', (name) => {
  const leavesOf = (attributes, prefix = '') =>
    Object.entries(attributes).flatMap(([leaf, { type, sensitive }]) =>
      type.attributes ? leavesOf(type.attributes, `${leaf}.`) : [{ setting: prefix + leaf, sensitive }],
    );
  const { attributes, recorded } = LEG_BLOCKS.find((block) => block.name === name);
  const settingsThat = (holds) => leavesOf(attributes).flatMap((leaf) => (holds(leaf) ? leaf.setting : []));
  const secrets = [
    ...['access_key', 'secret_key', 'token'],
    ...['assume_role.external_id', 'assume_role_with_web_identity.web_identity_token'],
  ];

  expect(settingsThat(({ sensitive }) => sensitive)).toEqual(secrets);
  expect(settingsThat(({ setting }) => !recorded.includes(setting))).toEqual(secrets);
});

test('no secret of a later role or of a web identity is recorded, and no route is given without it', () => {
  const aws_ssm = {
    assume_role: [{ role_arn }, { role_arn, external_id: 'SECRET' }],
    assume_role_with_web_identity: { role_arn, web_identity_token: 'SECRET' },
  };
  const record = recordOf({ aws_ssm });

  expect(JSON.stringify(record)).not.toContain('SECRET');
  expect(settingsFromRecord(record, { aws_ssm })).toEqual({ aws_ssm });
  expect(settingsFromRecord(record, { aws_ssm: { ...aws_ssm, assume_role: UNKNOWN } })).toBeUndefined();
});
