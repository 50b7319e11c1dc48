import { AWS_SSM } from '../../legs/aws-ssm/spec.ts';
import { cloudForward } from './cloud-forward.ts';

export const ssm = cloudForward({
  lastLeg: AWS_SSM,
  description:
    'Forwards a local port to one target through AWS Systems Manager, with no sshd, key, AWS CLI or plugin.',
  hostname: 'The target as the instance sees it; the instance resolves the name. Default `localhost`.',
});
