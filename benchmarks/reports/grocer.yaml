# A made-up report. Its questions are model-labelled: each has the formula of its answer.
report: |
  Results of Operations

  Net sales increased to $8,412.6 million in fiscal 2024, helped by new stores and by higher prices for fresh food. We operated 412 stores at year-end, of which 96 had a pharmacy. Advertising expense was $71.4 million in 2024, compared with $64.9 million in 2023.

  The following table sets out our consolidated results (in millions, except per share data):

  | | Fiscal year | | |
  | | 2024 | 2023 | 2022 |
  | Net sales | $8,412.6 | $7,980.3 | $7,415.0 |
  | Cost of goods sold | 6,102.4 | 5,836.1 | 5,390.7 |
  | Gross profit | 2,310.2 | 2,144.2 | 2,024.3 |
  | Selling and administrative expenses | 1,884.5 | 1,770.9 | 1,668.2 |
  | Store closing costs¹ | 16.6 | — | 9.3 |
  | Operating income | 409.1 | 373.3 | 346.8 |
  | Interest expense | (38.2) | (41.5) | (29.9) |
  | Income tax provision | 89.0 | 81.3 | 77.6 |
  | Net income | $281.9 | $250.5 | $239.3 |
  | Diluted earnings per share | $3.52 | $3.08 | $2.91 |

  Sales by department were as follows (in millions):

  | | 2024 | | 2023 | |
  | | Amount | Percent | Amount | Percent |
  | Grocery | $4,038.0 | 48.0% | $3,910.3 | 49.0% |
  | Produce | 1,766.7 | 21.0% | 1,596.1 | 20.0% |
  | Meat and seafood | 1,430.1 | 17.0% | 1,436.5 | 18.0% |
  | Pharmacy | 1,177.8 | 14.0% | 1,037.4 | 13.0% |
  | Total | $8,412.6 | 100.0% | $7,980.3 | 100.0% |

  Liquidity

  Capital expenditures totaled $318.0 million in 2024, including $142.5 million for remodels. During 2024, we repurchased 2.4 million shares for $126.0 million. We have a $750 million revolving credit facility, under which $120 million was borrowed at year-end.
questions:
  By what percent did net sales grow in 2024?: (8412.6-7980.3)/7980.3
  What was the change in gross profit from 2023 to 2024?: 2310.2-2144.2
  What was net income in 2023?: "250.5"
  What was the operating margin in 2024?: 409.1/8412.6
  What is the average operating income over the three years?: (409.1+373.3+346.8)/3
  How much did diluted earnings per share rise between 2022 and 2024?: 3.52-2.91
  Cost of goods sold was what percentage of net sales in 2022?: 5390.7/7415
  What were store closing costs in 2023 and 2024 combined?: 16.6+0
  Was net income higher in 2024 than in 2023?: 281.9>250.5
  What was the percentage change in the income tax provision from 2022 to 2023?: (81.3-77.6)/77.6
  What was interest expense in 2024?: "-38.2"
  What were total selling and administrative expenses for 2022 through 2024?: 1884.5+1770.9+1668.2
  What was the increase in pharmacy sales from 2023 to 2024, in millions?: 1177.8-1037.4
  What was the growth rate of produce sales in 2024?: (1766.7-1596.1)/1596.1
  What is the ratio of grocery sales to produce sales in 2024?: 4038/1766.7
  How much were meat and seafood sales in 2023?: "1436.5"
  What percentage of stores have a pharmacy?: 96/412
  By what percent did advertising expense increase in 2024?: (71.4-64.9)/64.9
  What share of 2024 capital expenditures went to remodels?: 142.5/318
  What was the average price paid per repurchased share?: 126/2.4
  How much of the revolving credit facility is unused?: 750-120
unanswerable:
  - What was net income in 2019?
  - By what percent did net sales grow in 2021?
  - What were research and development costs in 2024?
  - What was the change in inventories from 2023 to 2024?
  - How many employees does the company have?
  - What percentage of sales came from online orders?
  - What was the dividend per share in 2024?
  - What is the ratio of total debt to equity?
not numeric:
  - Why did net sales go up?
  - Which department is the biggest?
  - Who audits the company?
  - Tell me about the company's liquidity.
  - What kind of business is this?
  - Give me a recipe for pancakes.
