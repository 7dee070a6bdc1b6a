select date_trunc('month', ordered)::date as month, count(*) as line_count, sum(revenue) as revenue
from {{ ref('lines') }}
group by all
