{% snapshot buyers %}
  {{ config(strategy='check', check_cols=['c_mktsegment'], unique_key='buyer_key') }}
  select sha256(c_custkey::text) as buyer_key, c_name, c_mktsegment from {{ ref('customer') }} where dbt_valid_to is null
{% endsnapshot %}
