// Stand-ins for your database and your payment provider.
const billed = new Set();

export const invoices = {
  unbilled: async (month) => ["customer-1", "customer-2"].filter((customer) => !billed.has(`${month}/${customer}`)),
  markBilled: async (month, customer) => void billed.add(`${month}/${customer}`),
};

export const payments = {
  charge: async (customer, { idempotencyKey }) => console.log(`charged ${customer} under ${idempotencyKey}`),
};
