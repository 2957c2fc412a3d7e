/** Each group is a base form followed by inflections that a stemmer cannot reduce. Ambiguous forms (left, saw, lay) are excluded. */
const INFLECTION_GROUPS = `
  become became, begin began begun, break broke broken, bring brought, build built, buy bought, catch caught, child children,
  choose chose chosen, come came, deal dealt, draw drew drawn, drink drank drunk, drive drove driven, eat ate eaten, fall fell fallen,
  feel felt, fight fought, find found, fly flew flown, foot feet, forget forgot forgotten, freeze froze frozen, give gave given,
  go goes went gone, grow grew grown, hear heard, hide hid hidden, hold held, keep kept, know knew known, learn learnt, lend lent,
  lose lost, make made, man men, mean meant, meet met, pay paid, ride rode ridden, run ran, say said, see seen, sell sold, send sent,
  show shown, sing sang sung, sit sat, sleep slept, speak spoke spoken, spend spent, stand stood, steal stole stolen, swim swam,
  take took taken, teach taught, tell told, think thought, throw threw thrown, tooth teeth, understand understood, wake woke,
  wear wore worn, win won, woman women, write wrote written`;

export const BASE_FORMS = new Map(
  INFLECTION_GROUPS.split(',').flatMap((group) => {
    const [base = '', ...forms] = group.trim().split(/\s+/);
    return forms.map((form) => [form, base] as const);
  }),
);
