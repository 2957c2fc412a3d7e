import { getToken, reloadWithToken } from '../api.js';
import { Title } from '../components/display.js';
import { Button, Field, Form } from '../components/forms.js';
import { t } from '../locales/index.js';

export function SignInPage() {
  return (
    <Form class="card stack narrow" onSubmit={(fields) => reloadWithToken(fields.token?.trim())}>
      <Title text={t.signIn.title} description={t.signIn.description} />
      {getToken() && (
        <p class="notice error" role="alert">
          {t.signIn.invalidToken}
        </p>
      )}
      <Field label={t.signIn.token}>
        <input name="token" type="password" required pattern="\s*[!-~]+\s*" title={t.signIn.tokenFormat} ref={(input) => input?.focus()} />
      </Field>
      <Button variant="primary">{t.signIn.title}</Button>
    </Form>
  );
}
