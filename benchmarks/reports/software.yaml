# A made-up report. Its questions are model-labelled: each has the formula of its answer.
report: |
  Management's Discussion and Analysis

  We sell scheduling software to hospitals. At June 30, 2025, we had 1,260 customers, 189 of which were outside the United States. Stock-based compensation was $21.7 million, $18.2 million and $12.5 million in fiscal 2025, 2024 and 2023, respectively.

  Statements of operations (dollars in thousands):

  | | Year ended June 30, | |
  | | 2025 | 2024 |
  | Revenue: | | |
  | Subscription | $184,310 | $151,072 |
  | Professional services | 22,845 | 25,930 |
  | Total revenue | 207,155 | 177,002 |
  | Operating expenses: | | |
  | Research and development | 58,406 | 52,118 |
  | Sales and marketing | 79,233 | 74,650 |
  | General and administrative² | 31,078 | 27,441 |
  | Restructuring | — | 4,215 |
  | Total operating expenses | 168,717 | 158,424 |
  | Net loss | $(9,874) | $(24,506) |

  Future minimum lease payments are as follows (in thousands):

  | Fiscal year | Operating leases |
  | 2026 | $6,420 |
  | 2027 | 6,115 |
  | 2028 | 5,280 |
  | 2029 | 3,904 |
  | Thereafter | 8,731 |
  | Total lease payments | $30,450 |

  Our backlog was $1.2 billion at June 30, 2025, of which $264 million is expected to be recognized within a year. In March 2025 we issued $400 million of 2.25% convertible notes due 2030. One customer accounted for 12% of our $48.5 million of accounts receivable.
questions:
  What was the percentage increase in subscription revenue from 2024 to 2025?: (184310-151072)/151072
  What was the change in professional services revenue between 2024 and 2025?: 22845-25930
  What percentage of total revenue in 2025 came from subscriptions?: 184310/207155
  What was total revenue in 2024?: "177002"
  What is research and development as a percent of total operating expenses in 2025?: 58406/168717
  What was the average sales and marketing expense for 2024 and 2025?: (79233+74650)/2
  What was the change in restructuring from 2024 to 2025?: 0-4215
  What was the change in net loss from 2024 to 2025?: -9874-(-24506)
  How much larger was sales and marketing than research and development in 2024?: 74650-52118
  What was the growth rate of general and administrative expenses in 2025?: (31078-27441)/27441
  Did total operating expenses increase from 2024 to 2025?: 168717>158424
  What were total operating expenses in 2025 excluding sales and marketing?: 168717-79233
  What portion of total lease payments is due in 2026?: 6420/30450
  What percentage of lease payments are due after 2029?: 8731/30450
  What is the change in minimum lease payments from 2027 to 2028?: 5280-6115
  What are the lease payments for 2026 and 2027 together?: 6420+6115
  What percent of customers are outside the United States?: 189/1260
  What was the average stock-based compensation from 2023 to 2025?: (21.7+18.2+12.5)/3
  What was the increase in stock-based compensation from 2023 to 2024?: 18.2-12.5
  What portion of the backlog will be recognized within a year?: 264/1200
  What is the annual interest on the convertible notes, in millions?: 400*2.25%
  How much of accounts receivable was owed by the one customer, in millions?: 48.5*12%
unanswerable:
  - What was subscription revenue in 2021?
  - What was the change in total revenue from 2018 to 2019?
  - What was the effective tax rate in 2025?
  - How much goodwill was impaired in 2025?
  - What percentage of revenue came from hardware?
  - What was the average share price in 2025?
  - By how much did cash and cash equivalents change?
  - What were dividends paid in 2024?
not numeric:
  - What does the company sell?
  - Why was there a restructuring?
  - Name the categories of operating expenses.
  - Is this a good investment, and why?
  - How is backlog defined?
  - Thanks, that is all.
