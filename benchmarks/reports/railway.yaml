# A made-up report. Its questions are model-labelled: each has the formula of its answer.
report: |
  Operating Review

  Our network has 9,850 route miles, of which 7,190 are owned. Fuel expense decreased by $84 million to $612 million in 2023 as diesel prices fell. We employed 11,400 people, and 82% of them are covered by collective bargaining agreements.

  Freight revenue and carloads by commodity group:

  | | Revenue (millions) | | Carloads (thousands) | |
  | | 2023 | 2022 | 2023 | 2022 |
  | Grain | $1,284 | $1,150 | 402 | 371 |
  | Chemicals | 1,036 | 1,072 | 288 | 305 |
  | Coal | 545 | 668 | 310 | 366 |
  | Intermodal | 1,410 | 1,395 | 1,120 | 1,098 |
  | Total freight | $4,275 | $4,285 | 2,120 | 2,140 |

  Changes in our personal injury liability were as follows (in millions):

  | | 2023 | 2022 | 2021 |
  | Beginning balance | $146 | $158 | $171 |
  | Current year accruals | 44 | 39 | 41 |
  | Changes in estimates¹ | (7) | — | (12) |
  | Payments | (48) | (51) | (42) |
  | Ending balance | $135 | $146 | $158 |

  The table below compares the value of $100 invested in our stock with two indexes.

  | Period | Our stock | Rail index | Broad market index |
  | 2020 | $100.00 | $100.00 | $100.00 |
  | 2021 | 121.40 | 118.75 | 128.70 |
  | 2022 | 109.85 | 101.20 | 105.35 |
  | 2023 | 137.60 | 119.05 | 133.10 |

  We paid dividends of $296 million in 2023 and $270 million in 2022.
questions:
  What was the percentage change in grain revenue from 2022 to 2023?: (1284-1150)/1150
  What was the change in coal revenue between 2022 and 2023?: 545-668
  What percentage of total freight revenue in 2023 was intermodal?: 1410/4275
  What was the change in chemicals carloads from 2022 to 2023?: 288-305
  What share of total carloads in 2022 was coal?: 366/2140
  How many grain carloads were there in 2023, in thousands?: "402"
  What was the combined revenue of grain and chemicals in 2023?: 1284+1036
  What was the percentage change in the ending personal injury liability from 2022 to 2023?: (135-146)/146
  What were average current year accruals from 2021 to 2023?: (44+39+41)/3
  What was the net change in the personal injury liability during 2021?: 158-171
  What was the beginning balance of the personal injury liability in 2022?: "158"
  What is the ratio of 2023 accruals to 2022 accruals?: 44/39
  What was the return on our stock from 2020 to 2023?: (137.6-100)/100
  Did our stock outperform the rail index over the period ended 2023?: 137.6>119.05
  What was the percentage change in the broad market index from 2021 to 2022?: (105.35-128.7)/128.7
  What percent of route miles are owned?: 7190/9850
  What was fuel expense in 2022, in millions?: 612+84
  How many employees are covered by collective bargaining agreements?: 11400*82%
  By what percent did dividends paid grow in 2023?: (296-270)/270
  What were total dividends paid in 2022 and 2023?: 296+270
unanswerable:
  - What was automotive revenue in 2023?
  - What was grain revenue in 2016?
  - What was the change in pension obligations during 2023?
  - How many locomotives does the railway own?
  - What was net income in 2023?
  - What was the percentage change in coal carloads from 2012 to 2013?
  - What portion of long-term debt matures in 2025?
  - What was the average train speed?
not numeric:
  - What made fuel expense fall?
  - Which commodity lost the most revenue?
  - Describe the personal injury liability.
  - In which states does the railway run?
  - Who are the main competitors?
  - Write a poem about trains.
