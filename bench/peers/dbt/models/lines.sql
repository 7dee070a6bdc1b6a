{{ config(materialized='incremental', unique_key='order_id', incremental_strategy='delete+insert') }}

with touched as (
  select o_orderkey from ({{ sent_today(ref('raw_orders')) }})
  union
  select l_orderkey from ({{ sent_today(ref('raw_lineitem')) }})
)
select sha256(l_orderkey || '~' || l_linenumber) as line_key, sha256(o_custkey::text) as buyer_key,
       sha256(l_partkey::text) as item_key, l_orderkey as order_id, o_orderdate as ordered, l_shipdate as shipped,
       (l_extendedprice * (1 - l_discount))::decimal(18, 4) as revenue
from {{ ref('orders') }} o
join {{ ref('lineitem') }} l on l_orderkey = o_orderkey
where o.dbt_valid_to is null and l.dbt_valid_to is null
{% if is_incremental() %} and l_orderkey in (from touched) {% endif %}
