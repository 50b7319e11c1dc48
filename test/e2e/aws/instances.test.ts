import { INSTANCE, startAws } from '../../support/aws.ts';
import { connectThrough, dialerFor } from '../../support/dialling.ts';
import { startEchoTarget } from '../../support/index.ts';
import { machineWith, refusal } from '../../support/machine.ts';

const OTHER = 'i-1123456789abcdef0';
const Tags = { Name: 'bastion' };

const dialer = (aws) =>
  dialerFor({ aws_ssm: { instance_tags: Tags } }, machineWith({}, aws.env), { lastLeg: 'aws-ssm' });

test.each([
  ['both run', {}, ''],
  ['the older is stopped', { Stopped: true }, ' (not running)'],
])('tags that match in two VPCs are an error that names them, if %s', async (_, state, note) => {
  const aws = await startAws({
    Instances: { [INSTANCE]: { Tags, ...state }, [OTHER]: { Tags, Vpc: 'vpc-2' } },
  });

  expect(await refusal((await dialer(aws)).dial())).toMatchObject({
    code: 'invalid-setting',
    cause: `The tags match instances in 2 VPCs: ${INSTANCE} in vpc-1${note}, ${OTHER} in vpc-2.`,
  });
  expect((await aws.state()).Sessions).toEqual([]);
});

test('a route fails over within its VPC, and not to another once its instances are gone', async () => {
  const aws = await startAws({ Instances: { [INSTANCE]: { Tags }, [OTHER]: { Tags } } });
  const { dial } = await dialer(aws);
  const { port } = await startEchoTarget();
  const connect = async () => (await connectThrough(await dial(), { host: 'localhost', port })).destroy();
  await connect();

  await aws.set({ Instances: { [OTHER]: { Tags } } });
  await connect();
  await aws.set({ Instances: { [OTHER]: { Tags, Vpc: 'vpc-2' } } });

  expect((await refusal(dial())).cause).toContain(`${INSTANCE} in vpc-1 (found earlier), ${OTHER} in vpc-2`);
  expect((await aws.state()).Sessions.map(({ Target }) => Target)).toEqual([INSTANCE, OTHER]);
});
