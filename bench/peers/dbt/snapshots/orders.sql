{% snapshot orders %}
  {{ config(strategy='check', check_cols='all', unique_key='o_orderkey') }}
  {{ sent_today(ref('raw_orders')) }}
{% endsnapshot %}
